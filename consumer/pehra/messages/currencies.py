"""Currencies: their codes, their signs and their smallest units."""

import re

from pehra.units import DEFAULT_CURRENCY

_CODES = (
    "AED AFN AMD AOA ARS AUD AWG AZN BAM BBD BDT BGN BHD BIF BMD BND BOB BRL BSD BTN BWP BYN BZD CAD CDF "
    "CHF CLP CNY COP CRC CVE CZK DJF DKK DOP DZD EGP ERN ETB EUR FJD GBP GEL GHS GMD GNF GTQ GYD HKD HNL "
    "HTG HUF IDR ILS INR IQD IRR ISK JMD JOD JPY KES KGS KHR KMF KRW KWD KYD KZT LAK LBP LKR LRD LSL LYD "
    "MAD MDL MGA MKD MMK MNT MOP MRU MUR MVR MWK MXN MYR MZN NAD NGN NIO NOK NPR NZD OMR PAB PEN PGK PHP "
    "PKR PLN PYG QAR RON RSD RUB RWF SAR SBD SCR SDG SEK SGD SLE SOS SRD SSP SYP SZL THB TJS TMT TND TRY "
    "TTD TWD TZS UAH UGX USD UYU UZS VES VND VUV WST XAF XCD XOF XPF YER ZAR ZMW "
)
"""Of ISO 4217, less a few such as ALL and TOP that are more often a word in a header."""
_SIGNS = {"INR": "₹", "USD": "$", "EUR": "€", "GBP": "£"}
_PLURALS = {"USD": "dollars", "EUR": "euros", "GBP": "pounds"}
_ALIASES = {
    **{sign: code for code, sign in _SIGNS.items()},
    **dict.fromkeys(("RS", "RS.", "₨", "RUPEE", "RUPEES", "INDIAN RUPEE", "356"), "INR"),
    **{"US$": "USD", "R$": "BRL", "S$": "SGD", "A$": "AUD", "840": "USD", "978": "EUR", "826": "GBP"},
}
_DECIMALS = {
    **dict.fromkeys(("BIF", "CLP", "DJF", "GNF", "ISK", "JPY", "KMF", "KRW", "PYG", "RWF", "UGX", "VND"), 0),
    **dict.fromkeys(("VUV", "XAF", "XOF", "XPF"), 0),
    **dict.fromkeys(("BHD", "IQD", "JOD", "KWD", "LYD", "OMR", "TND"), 3),
}


def currency_code(name: str) -> str | None:
    """
    >>> currency_code(" usd"), currency_code("Rs."), currency_code("¥")
    ('USD', 'INR', None)
    """
    code = _ALIASES.get(name := name.strip().upper(), name)
    return code if re.fullmatch("[A-Z]{3}", code) else None


def is_currency(name: str) -> bool:
    return f"{currency_code(name)} " in _CODES


def currency_in(title: str) -> str | None:
    """The currency that a header or a key names.

    >>> [currency_in(title) for title in ("Amount (USD)", "amountEur", "Total in $", "amount_net")]
    ['USD', 'EUR', 'USD', None]
    """
    words = re.findall(r"[A-Z]{0,2}\$|[₹€£]|[A-Z]?[a-z]+|[A-Z]+", title.rpartition(".")[2] or title)
    return next((currency_code(word) for word in words if is_currency(word)), None)


def smallest_units(code: str) -> int:
    """How many of them make one unit, as 100 paise make a rupee."""
    return int(10 ** _DECIMALS.get(code, 2))


def in_currency(text: str, code: str | None) -> str:
    """Pehra's own wording, which speaks of rupees, for a deployment in any currency.

    >>> in_currency("Rupees caught: ₹5", "USD"), in_currency("more rupees, ₹5", "AED")
    ('Dollars caught: $5', 'more AED, AED 5')
    """
    if not code or code == DEFAULT_CURRENCY:
        return text
    plural = _PLURALS.get(code, code)
    text = text.replace("rupees", plural).replace("Rupees", plural[0].upper() + plural[1:])
    return text.replace("₹", _SIGNS.get(code, f"{code} "))
