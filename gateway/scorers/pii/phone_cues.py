"""How strongly the words around a figure say that it is a phone number."""

import re
from enum import IntEnum

from gateway.scorers.patterns.pattern import Candidate
from gateway.scorers.pii.context import last_words, preceding, words

LABEL = r"(?: ?\(| ?- ?| )(?i:mobile|cell|fax|office|home|work|landline)\b"
"""Right context: the kind of line, as a signature or an address book gives it."""

_NAMES = words(
    "phone phones telephone tel mobile cell cellphone fax whatsapp landline hotline msisdn"
    " telefon telefonnummer rufnummer handy handynummer telefono teléfono móvil celular cellulare"
    " téléphone tél telefone telemóvel telefoon telefoonnummer телефон телефону тел هاتف"
)
_VERBS = words(
    "call calling dial dialed dialled sms texted reachable llame llama llámame llamar appelez"
    " appeler joindre anrufen erreichbar erreichen ligue chiama chiamami звоните позвоните"
)
# Sales are "reached" and functions are "called", so these need to lead up to the number.
_LOOSE_VERBS = words("calls called callback ring text contact contacted reach reached")
_LEADS_UP = words("at on to from via me us him her them text contact ring callback")
_TOPICS = words("answering message messages voicemail helpline")
_LINKS = words("number numbers no nr num is was are at on es est ist è é lautet")
_UNSPACED_NAME = re.compile(
    r"(?:电话|電話|手机|手機|致电|拨打|联系方式|携帯|連絡先|전화|휴대폰|연락처|โทร)\D{0,10}\Z"
)
_DIRECT_LABEL = re.compile(
    r"(?i)\b(?:(?:my|your|his|her|our|their) (?:new |direct |home |work )?number(?: is)?"
    r"|ph|mob|desk|office|contact (?:number|no))\W{1,6}\Z"
)
_LABELLED = re.compile(LABEL)
# A cue does not reach into the next sentence.
_SENTENCE_END = re.compile(r".*[a-z0-9]{4}[.!]\s+(?=[A-Z])", re.DOTALL)


class Cue(IntEnum):
    NONE = 0
    PLACE = 1
    """The "at" or "on" that introduces a number."""
    TOPIC = 2
    """Talk of calls or messages."""
    VERB = 3
    NAME = 4


def labelled(candidate: Candidate) -> bool:
    return _LABELLED.fullmatch(candidate.after) is not None


def cue(candidate: Candidate) -> Cue:
    before = preceding(candidate)
    if _UNSPACED_NAME.search(before[-16:]) or _DIRECT_LABEL.search(before[-32:]):
        return Cue.NAME
    if ended := _SENTENCE_END.match(before):
        before = before[ended.end() :]
    recent = last_words(before, 8)
    label = next((word for word in reversed(recent[-4:]) if word not in _LINKS), "")
    if label in _NAMES:
        return Cue.NAME
    if not _VERBS.isdisjoint(recent[-4:]) or not _NAMES.isdisjoint(recent[-6:]):
        return Cue.VERB
    if not _LOOSE_VERBS.isdisjoint(recent[-5:]) and recent[-1] in _LEADS_UP:
        return Cue.VERB
    if labelled(candidate) or (not _TOPICS.isdisjoint(recent[-4:]) and "error" not in recent):
        return Cue.TOPIC
    if not before.endswith((" at ", " on ")):
        return Cue.NONE
    return Cue.PLACE if (_NAMES | _VERBS | _LOOSE_VERBS).isdisjoint(recent) else Cue.TOPIC
