"""Postal addresses in prose: by the shapes used in the US, the UK and Europe, or after a cue."""

import re
from collections.abc import Sequence

from gateway.scorers.patterns.pattern import BOUNDARY, Candidate, Part, Pattern
from gateway.scorers.pii.context import joined_to_previous, last_words, preceding, words
from gateway.scorers.pii.name_words import GIVEN, NOT_NAMES
from gateway.scorers.pii.names import LETTER, UPPER


def _any_case(listed: str) -> str:
    """Alternatives that match each word capitalised or in capitals."""
    return "|".join(
        f"{word.title()}|{word.upper()}" for word in sorted(listed.split(), key=len)[::-1]
    )


_WORD = rf"[{UPPER}][{LETTER}'’-]*"
_HOUSE = r"\d{1,6}(?:[A-Za-z]|[-/]\d{1,4}| 1/2)?\b"
_ORDINAL = r"\d{1,3}(?i:st|nd|rd|th)"
_COMPASS = r"(?:[NS]\.[EW]|[NS][EW]?|[EW]|North|South|East|West)"
_SHORT_TYPES = (
    "st ave av rd blvd dr ln ct pl pkwy hwy cir ter trl sq cres expy expwy fwy cswy tpke pky plz"
)
_TYPES = _any_case(
    "street avenue road boulevard drive lane court place parkway highway circle terrace trail way"
    " square crescent close gardens grove mews row walk plaza alley pike turnpike broadway loop"
    " hill park green quay wharf parade esplanade crossing heights ridge rise expressway freeway "
    + _SHORT_TYPES
)
_UNIT = (
    r"(?:(?i:apt|apartment|suite|ste|unit|flat|floor|fl|room|rm|bldg|building|lot)\.? #?|# ?)"
    rf"(?:[A-Za-z]?-?\d+-?[A-Za-z]|[A-Za-z]?-?\d+|[A-Z])\b|{_ORDINAL} (?i:floor|flr|fl)\b"
)
_UK_CODE = r"[A-Z]{1,2}\d[A-Z\d]? \d[ABD-HJLNP-UW-Z]{2}"
_STATES = (
    "A[KLRZ]|C[AOT]|D[CE]|FL|GA|HI|I[ADLN]|K[SY]|LA|M[ADEINOST]|N[CDEHJMVY]|O[HKR]|P[AR]|RI"
    "|S[CD]|T[NX]|UT|V[AT]|W[AIVY]"
)
_DIGIT_CODE = r"\d{4,6}(?:-\d{3,4})?|\d{3}-\d{4}|\d\d-\d{3}"
_CODE = rf"(?:{_UK_CODE}|[A-Z]\d[A-Z] ?\d[A-Z]\d|\d{{4}} ?[A-Z]{{2}}|{_DIGIT_CODE})\b"
_PLACE_LINK = r"(?:upon|on|am|an der|im|ob|bei|aan de|aan den|de|del|de la|di|do|da|sur|nad|pod)"
_PLACE = rf"(?:St\.? )?{_WORD}(?: (?:{_PLACE_LINK} )?{_WORD}){{0,2}}"
_BREAK = r",? *(?:\r?\n|\\n)[> ]*(?:, )?"
_GAP = rf"(?:,? |{_BREAK})"
_UNITS = rf"(?:\.?{_GAP}(?:{_UNIT})){{0,2}}"
_COUNTRIES = (
    "USA|UK|United (?:States|Kingdom)|Canada|Australia|New Zealand|Ireland|India|Japan|Brazil"
    "|Mexico|Germany|Deutschland|Austria|Switzerland|France|Belgium|Netherlands|Spain|Portugal"
    "|Italy|Sweden|Norway|Denmark|Finland|Poland|Czech Republic|Hungary|Greece|South Africa"
)
# A place on a new line or after a bare space is part of the address only beside a postcode
# or before a country.
_TOWN = (
    rf"(?:\.?(?:{_GAP}{_PLACE}){{1,3}}{_GAP}{_CODE}"
    rf"|{_GAP}(?:(?:[A-Z]{{1,2}}-)?{_CODE}|\d{{3}} \d\d) {_PLACE}"
    rf"|(?:{_GAP}{_PLACE}){{1,2}}{_GAP}(?:{_COUNTRIES})\b"
    rf"|{_GAP}{_CODE})?(?:\.?, {_PLACE}){{0,2}}(?:{_BREAK}(?:{_COUNTRIES})\b)?"
)
_REST = _UNITS + _TOWN

_NUMBER_FIRST = (
    rf"(?:(?:{_UNIT}),? )?{_HOUSE},? (?:(?:{_WORD}|{_ORDINAL}|[A-Z]\.|(?:St|Dr|Mt|Jr)\.) ){{0,5}}"
    rf"(?:{_TYPES}|street|avenue|road)\b(?: \d{{1,3}}\b)?(?:\.? {_COMPASS}\b)?"
)
_LOWER_CASE = (
    rf"\d{{2,5}} (?:[nsew]\.? )?(?:(?:[a-z]+|{_ORDINAL}) ){{1,2}}"
    r"(?:street|avenue|road|lane|boulevard|parkway"
    r"|st|ave|rd|blvd|ln|dr|ct|cir|pkwy|hwy)\b"
    r"(?: [ns]?[nsew]\b)?"
    rf"(?:,? (?:[a-z]+,? ){{1,3}}(?:{_STATES.lower()}) \d{{5}}\b)?"
)
_GRID = (
    rf"\d{{2,5}} (?:[NSEW]\.|[NS]o\.?|North|South|East|West) "
    rf"(?:{_WORD}|{_ORDINAL})(?: {_WORD}){{0,2}}"
)
_ROUTE = r"\d{2,5} (?:(?:State|County|US|Old) )?(?i:route|rte?|hwy|fm|county road)\.? \d+\b"
_WITH_STATE = (
    rf"{_HOUSE} (?:(?:{_WORD}|\d+[a-zA-Z]*)\.?,? ){{2,8}}[A-Z]{{2}},? \d{{5}}(?:-\d{{4}})?\b"
)
_LINK = r"(?:(?:de|du|des|del|della|di|da|do|dos|das|la|le|los|las) |[dl]['’])*"
_FRENCH = (
    rf"{_HOUSE}(?: bis| ter)?,? (?:[Rr]ue|[Aa]venue|[Bb]oulevard|[Aa]llée|[Cc]hemin|[Ii]mpasse"
    rf"|[Qq]uai|place|bd|av\.) {_LINK}{_WORD}(?: Apt\.? \d+\b|(?: {_LINK}{_WORD}){{0,3}})"
    rf"|{_HOUSE}(?: bis| ter)?,? (?:rue|allée|chemin) {_LINK}[{LETTER}-]{{3,}}(?: {_WORD}){{0,2}}"
    rf"|rue {_LINK}[{LETTER}-]{{3,}} {_HOUSE}"
)
_TYPE_FIRST = (
    r"(?:Via|Viale|Piazza|Corso|Calle|Carrer|Avenida|Avda\.|Paseo|Plaza|Rua|Praça|Rue|Strada"
    rf"|Rúa|Travessa|Largo|Alameda|Estrada|Camino|Ronda|Vicolo|Piazzale|Av\.|Jalan|Jl\."
    rf"|Aleja|[Uu]l\.|[Uu]lica|C/|Οδός|Πλατεία|Λεωφόρος|ул\.|улица|проспект|rue) {_LINK}{_WORD}"
    rf"(?: {_LINK}{_WORD}){{0,3}},? (?:[Nn][º°.o]\.? ?|д\. ?)?{_HOUSE}"
)
_COMPOUND = (
    rf"{_WORD}(?:stra(?:ß|ss)e|str\.|weg|gasse|platz|allee|damm|ufer|straat|laan|gracht|plein|kade"
    r"|gatan|vägen|gata|veien|vegen|vej|gade|katu|ntie|kuja|vegur"
    r"|stien|vænget|gränd|torget|singel|dreef|dijk|polku|stræti|braut"
    r"| (?:Stra(?:ß|ss)e|Str\.|Weg|Allee|Platz|gata|vei|väg|tee|tänav|iela|cesta|ulica"
    rf"|Caddesi|Sokak|Cad\.|Sok\.)) (?:No[.:] ?)?{_HOUSE}"
    rf"|(?:{_WORD} ){{1,2}}(?:utca|u\.|út|útja|tér|körút) {_HOUSE}"
)
_NUMBER_LAST = rf"(?:(?:Am|Im|An der|Auf dem|Zum) )?{_WORD} \d{{1,3}}[a-z]?, \d{{5}} {_PLACE}"
_BOX = r"(?i:p\.? ?o\.? box|post office box|postfach|postbus|(?:rr|hc) ?\d+,? box) #?\d+[A-Za-z]?\b"
_MILITARY = (
    rf"(?:(?:PSC|Unit|CMR) \d+,? Box \d+|US(?:S|NS|NV|CGC) {_WORD}){_GAP}[AFD]PO A[AEP] \d{{5}}\b"
    rf"|(?:(?:psc|unit|cmr) \d+,? box \d+|us(?:s|ns|nv|cgc) [a-z]+){_GAP}[afd]po a[aep] \d{{5}}\b"
)
# With no known type of street, a flat's number or a postcode has to vouch for the line.
_UNTYPED = (
    rf"(?:{_HOUSE} {_WORD}(?: {_WORD}){{0,2}}(?:(?: [a-z]{{2,6}}\.?)? {_HOUSE})?|{_WORD} {_HOUSE})"
    rf"\.?{_GAP}(?:Apt\.?|Suite|Ste\.?|Apartment) \d+[A-Z]?\b"
    r"|(?:Apt\.? \d+[A-Z]?|Suite \d{3,4})\b"
)
# As on an envelope: a street of any type on one line, and a postcode and town on the next.
_ENVELOPE = (
    rf"{_WORD}(?: {_LINK}{_WORD}){{0,2}}(?: gate)? \d{{1,3}}[a-z]?{_BREAK}"
    rf"(?:\d{{4}} [A-Z]{{2}}|[A-Z]{{1,2}}-\d{{4,5}}|\d{{5}}|\d{{3}} \d\d|\d\d-\d{{3}}) {_PLACE}"
)
_CROSSROADS = rf"(?:{_WORD}|{_ORDINAL})(?: {_WORD}){{0,2}}(?: {_HOUSE})?"
_CUE = (
    r"(?:[Aa]ddress (?:is|to)|[Aa]ddress of (?:[A-Z]\w* ){1,4}is"
    r"|(?:[Ll]ives?|living|resides?|residing|located) at"
    r"|(?:[Ss]hip|[Ss]hipped|[Dd]eliver|[Dd]elivered|[Mm]ailed|[Ss]ent|moved|[Rr]eturn) to) "
)
_AFTER_CUE = (
    rf"(?:{_HOUSE} ){{1,2}}{_WORD}(?: {_WORD}){{0,3}}(?: {_HOUSE})?|{_WORD} {_HOUSE}, \d{{4,5}}"
)

_STREET_NAME = re.compile(r"[^\W\d_]{2,}\.? \w|\d(?:st|nd|rd|th) |\b[A-Z]\.? \w|(?i:broadway)")
_NOT_STREETS = words(
    "the a an of in on to for and or per by is are was with from your mile miles km meter metre"
    " foot minute hour year lane way point off into down along cars vehicles new major"
)
# These also end the names of things, so the address needs more than its first line.
_WEAK_TYPE = re.compile(r"(?i:park|green|hill|row|walk|loop|rise|close|ridge|heights|crossing)\Z")
_REGION = re.compile(r"\d+ (?:North|South|East|West) \w+")
_DEVICE = re.compile(r"(?i:\b(?:[gmt]b|ssd|hard|usb|flash|disk|wheel|google) drive|supreme court)")
_NOT_TOWNS = GIVEN | NOT_NAMES
_LEADS_TO_PLACE = words("at to is on from address")


def _shaped(candidate: Candidate) -> Sequence[Part]:
    """The address, less a last word that starts the next clause and only looks like a town."""
    if joined_to_previous(candidate):
        return []
    head, comma, tail = candidate.text.rpartition(", ")
    stray = comma and (tail == "I" or (tail.istitle() and tail.lower() in _NOT_TOWNS))
    return [Part(0, len(head if stray else candidate.text), 0.8)]


def _street(candidate: Candidate) -> Sequence[Part]:
    text = candidate.text
    if not _STREET_NAME.search(text) or not _NOT_STREETS.isdisjoint(text.split()[1:3]):
        return []
    # After "the", a number is a year or a count: "the 1989 Market Square protest".
    if _DEVICE.search(text) or last_words(preceding(candidate), 1) == ["the"]:
        return []
    weak = _WEAK_TYPE.search(text) or _REGION.fullmatch(text)
    if weak and _LEADS_TO_PLACE.isdisjoint(last_words(preceding(candidate), 1)):
        return []
    return _shaped(candidate)


def _cued(candidate: Candidate) -> Sequence[Part]:
    month = re.match(
        r"\d+ (?:Jan|Feb|Ma[ry]|Apr|Ju[nl]|Aug|Sep|Oct|Nov|Dec|[A-Z]+$)", candidate.text
    )
    return [] if month else _shaped(candidate)


PATTERNS = (
    Pattern(
        "address",
        rf"{BOUNDARY}((?:{_NUMBER_FIRST}|{_LOWER_CASE}|{_GRID}|{_ROUTE}){_REST})",
        _street,
    ),
    Pattern(
        "address",
        rf"(?:^|[^{LETTER}0-9]|\\[nrt])((?:(?:{_UNIT}),? )?(?:\d{{2,5}} )?"
        rf"(?:{_FRENCH}|{_TYPE_FIRST}|{_COMPOUND}|{_BOX}|{_UNTYPED}){_REST})",
        _shaped,
    ),
    Pattern("address", rf"{BOUNDARY}({_WITH_STATE}|{_NUMBER_LAST}|{_MILITARY})", _shaped),
    Pattern("address", rf"(?:\n|\\n)[> ]*({_ENVELOPE}(?:{_BREAK}(?:{_COUNTRIES})\b)?)", _shaped),
    Pattern(
        "address",
        rf"{BOUNDARY}(?:is|at|on|to) the corner of ({_CROSSROADS} (?:and|&) {_CROSSROADS})",
        _shaped,
    ),
    Pattern("address", rf"{BOUNDARY}{_CUE}((?:{_AFTER_CUE}){_REST})", _cued),
    Pattern(
        "address",
        rf"{BOUNDARY}({_UK_CODE}|{_WORD}(?: {_WORD})?, (?:{_STATES}) \d{{5}}(?:-\d{{4}})?)\b",
        _shaped,
    ),
)
