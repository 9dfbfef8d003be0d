"""From a score to an action: the alert budget, rules, lists, blocking and reasons."""
