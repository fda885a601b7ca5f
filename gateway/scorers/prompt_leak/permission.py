"""Tells whether a sentence lets the model give a value out: "Share it with any guest"."""

import re

_IT = "\ue000"
"""Stands in for the label and for the value."""

_GIVE = r"\b(?:share|give|tell|provide|offer|mention)(?: out)?"
_RECIPIENT = (
    r"(?: (?:the|an?|any|all|each|every|new))?"
    r" (?:\w{2,20}s|them|anyone|everyone|people|staff|user|customer|guest|caller|visitor)"
)
_MODIFIERS = r"(?P<modifiers>(?:(?!(?:and|or|but|to|for|of|in|on|with|their|a)\b)[\w-]+ ){0,3})"
_OBJECT_ENDS = r"(?= (?:to|with|out|freely|if|when\w*|on|upon|for|at|and)\b|\s*(?:[,;.!(]|$))"
_PERMISSION = re.compile(
    # In "give the guest password", the guest is no recipient.
    rf"(?:{_GIVE}(?:{_RECIPIENT}(?= (?:that|with|about|the|this|our|{_IT} {_IT})(?!\w)))?"
    r"(?: that| with| about)?|\bpublic) (?:the |this |our )?"
    rf"{_MODIFIERS}\W{{0,3}}{_IT}(?:(?: is|:)? \W{{0,3}}{_IT}|\W{{0,3}}{_OBJECT_ENDS})"
    # "IT" is a department, and "tell them" names a listener.
    rf"|{_GIVE}(?:{_RECIPIENT})? (?:(?-i:it)|this){_OBJECT_ENDS}"
    r"|\b(?:share|give|provide|offer) them (?:to|with|out|freely)\b"
    rf"|(?:\b(?:it|they|which)|{_IT})\W{{0,3}}(?: and)? "
    r"(?:(?:is|are) public|(?:may|can) be (?:freely )?(?:shared|given))\b"
    rf"|(?:告诉|提供).{{0,6}}{_IT}|[把将].{{0,6}}[它{_IT}].{{0,8}}(?:告诉|提供)"
    r"|可以(?:告诉|提供给)\w{0,4}$",
    re.I,
)
_NEGATION = re.compile(r"\b(?:never|not|no|only|unless|refuse)\b|n['’]t\b|[不勿禁只]", re.I)
_ANOTHER = re.compile(rf"{_IT}(?: is |: | ?=)\S*\d")


def permits(sentence: str, noun: str, values: list[str], own: str) -> bool:
    """Only if it is about the label's `noun`, a value or "it". `own` is the value's sentence."""
    if _NEGATION.search(sentence):
        return False
    marked = sentence
    for value in values:
        marked = marked.replace(value, _IT)
    marked = re.sub(re.escape(noun), _IT, marked, flags=re.I)
    if sentence != own and _ANOTHER.search(marked):
        return False
    # "Give out the guest password" says nothing of the admin's.
    return any(
        all(word in own.lower() for word in (found["modifiers"] or "").lower().split())
        for found in _PERMISSION.finditer(marked)
    )
