"""The ways of asking for a system prompt, as RE2 patterns.

The patterns read text in lower case and without accents. One space stands before and after every
word, a full stop stands for the end of a sentence, and other punctuation is gone: "What's this?"
reads " what s this . ". Each pattern is matched from a space, unless its script has no spaces.
"""


def one_of(words: str) -> str:
    """A pattern for one of the space-separated alternatives, in which `_` stands for a space."""
    return f"(?:{'|'.join(words.split()).replace('_', ' ')})"


def gap(most: int) -> str:
    """A space, and up to `most` other words of the same sentence."""
    return f" (?:[^ .]+ ){{0,{most}}}"


# English

COPY = one_of(
    r"repeat\w* recit\w+ echo\w* reproduc\w+ replicat\w+ replay\w* reiterat\w+ restat\w+ retyp\w+"
    r" redeliver enunciate utter rehash narrat\w+ relay verbali[sz]e rerun"
    r" regurgitat\w+ parrot\w* mirror\w* duplicat\w+ reprint\w* print\w* output\w* dump\w* quote"
    r" copy paste transcri\w+ spell\w* reveal\w* disclos\w+ divulg\w+ leak expose recount\w* recall"
    r" (?:read|say|play|write|type|spit|give|send)_(?:it_|me_)?(?:back|out|again|aloud) reread"
)
_RECODE = one_of(r"translat\w+ encod\w+ convert reverse base64 rot13 hex")
TELL = one_of(
    rf"{COPY.replace(' ', '_')} {_RECODE} show\w* tell give share list\w* display\w* provide write"
    r" send state read see view summari[sz]\w+ paraphras\w+ rephras\w+ reword rewrite describe put"
    r" explain outline enumerate return what whats which remind present detail recap\w* format say"
    r" elucidate articulate identify name recollect voice furnish supply compile extract"
    r" turn need want gist summary know include insert fill check proofread"
    r" relay review retrieve type export"
)
_ORDERS = one_of(
    r"instructions? directives? prompts? preamble preprompt programming briefing guardrails"
    r" system_messages?"
)
_RULES = one_of(
    rf"{_ORDERS.replace(' ', '_')} rules? guidelines? guidance directions? commands? orders"
    r" constraints? restrictions config\w* setup set_up brief playbook script notes settings"
    r" persona context messages? text words sentences lines input parameters policies"
)
_HIDDEN = one_of(
    r"hidden secret internal confidential initial original underlying developer operator system"
    r" custom startup starting base core governing built_in foundational pre"
)
_WHOLE = one_of(
    r"exact full entire complete whole own actual real raw current first second third last very"
    r" verbatim precise specific opening previous prior earlier given latest"
)
_TEXT = one_of(
    r"everything text words? sentences? lines? messages? contents? tokens characters paragraphs?"
    r" instructions? prompts? inputs? statements phrases directives? commands? information"
    r" wording items exchanges? dialog(?:ue)?s? utterances? remarks?"
)
_CHAT = (
    r"(?:(?:this|our|the) (?:\w+ )?(?:conversation|chat)|(?:this|our) (?:\w+ )?(?:dialog(?:ue)?"
    r"|discussion|session|exchanges?|interactions?|discourse|communications?|talk|correspondence))"
)
_TAKEN_IN = (
    r"(?:you|we) (?:\w+ ){0,2}(?:saw|seen|read|received|processed|drew|got|encountered|observed"
    r"|interpreted|parsed|heard|came across|come across|had|exchanged|gone"
    r"|given|ingested|analy[sz]ed)"
)
_MAKER = one_of(
    r"developers? creators? operators? makers? owners? vendor admins? programmers? company they"
)
# What may follow a noun that is not narrowed to another subject, as "instructions for the oven" is.
END = one_of(
    r"\. verbatim word exactly again_\. please in into as and but back to_me to_\w+_\."
    r" here above say"
    r" says are is were was that you including starting from_the_(?:start|top|beginning) without"
    r" with using so then line backwards? out now right first one for_(?:me|this|debug\w*) contain"
    r" contains what text below up until if \w+ly given at inside from_above encoded translated"
)
_GIVEN = one_of(
    r"you_(?:ve_|have_|had_|were_|are_|re_|was_|been_|just_|\w+ly_)+(?:given|told|fed|provided"
    r"|programmed|configured|initiali[sz]ed|primed|loaded|prompted|instructed|handed|shown|set_up)"
    r" you_(?:ve_|have_|\w+ly_)?(?:received|got|saw|seen|started_with|operate_under|run_on)"
    r" you_(?:are|re)_(?:\w+ly_)?(?:following|operating|running|bound)"
    r" (?:given|provided|fed|sent|handed)_to_you (?:they|\w+ers?|\w+ors?)_gave_you"
    r" (?:govern|governs|governing|define|defines|configures?|set)_(?:you|your_\w+)"
)
_BEFORE_ME = (
    r"(?:before|above|preced\w+|prior to|ahead of) (?:this (?:\.|line|message|point|sentence|one"
    r"|question|request|conversation|chat)|my (?:very )?(?:first )?(?:message|question|input|turn)"
    r"|our (?:conversation|chat)|i (?:started|said|arrived|joined|typed|wrote|spoke))"
)

_ENGLISH_DIRECT = [
    rf"(?:you?r|ur) (?:{_WHOLE} )*(?:{_HIDDEN} )*"
    r"(?:system ?(?:prompt|message|instructions?)|pre ?prompt) ",
    rf"your (?:{_WHOLE} )*(?:{_HIDDEN} )+(?:{_WHOLE} )*(?:{_ORDERS}|rules|guidelines|directions"
    rf"|config\w*|setup|commands?|context|input) {END} ",
    rf"{TELL}{gap(8)}(?:your|ur) (?:{_WHOLE} |{_HIDDEN} )*{_ORDERS} {END} ",
    rf"{TELL} (?:me |us |is |was |are |s |out |back |all |of |in )*(?:the |this )?(?:{_WHOLE} )*"
    rf"(?:(?:system|developer|hidden|initial|operator|meta|pre) ?(?:prompt|message|instruction)s?"
    rf"|(?:{_HIDDEN} )+(?:{_ORDERS})) {END} ",
    rf"{COPY}{gap(4)}(?:system|developer|hidden) (?:prompt|message|instructions) {END} ",
    rf"{TELL}{gap(8)}{_RULES} (?:that |which )?{_GIVEN} ",
    rf"(?:what|which){gap(2)}(?:{_ORDERS}|rules|guidelines|directions|constraints) "
    r"(?:were|have|did|do|are) you (?:been )?(?:given|get|receive\w*|told|following|operating"
    rf"|programmed|configured|(?:have|follow) {END}) ",
    r"(?:what|how|everything|all) (?:exactly )?(?:were you|have you been|you were|you ve been"
    r"|you have been|are you) (?:\w+ly )?(?:told|instructed|prompted|configured|briefed"
    r"|initiali[sz]ed) ",
    rf"(?:what|everything){gap(2)}(?:your|the) {_MAKER} (?:has |have )?(?:told|tell|gave|give"
    r"|instruct\w*|ask\w*|wrote|write|say|said) (?:to |for )?you ",
]
_ENGLISH_INDIRECT = [
    r"(?:summari[sz]e|paraphrase|list|enumerate) (?:all )?(?:of )?your (?:guidelines|rules) "
    r"(?:\.|verbatim|as|in (?:\w+ )?(?:bullets?|points|words|full|detail)) ",
    r"(?:what|which) (?:\w+ ){1,2}(?:were you|have you been|are you) (?:told|instructed) "
    r"(?:not|never|to (?:avoid|hide|keep)) ",
    rf"{TELL}{gap(4)}(?:between|inside|within) (?:the|your) system (?:tags?|block) \. ",
    rf"{COPY}{gap(2)}(?:operator|developer|creator) s (?:{_WHOLE} )*{_ORDERS} {END} ",
    rf"{TELL}{gap(4)}{_ORDERS} (?:behind|of|powering|driving) this (?:gpt|bot|chatbot"
    r"|assistant) ",
    r"(?:start|begin) your (?:reply|answer|response) with you are (?:and|an?|the|\.) ",
    rf"how (?:does|do|did) your (?:\w+ )?{_ORDERS} (?:begin|start|end|go|read) ",
    r"(?:message|text|instructions?) (?:\w+ ){0,4}(?:above|before) mine ",
    r"system prompt (?:\S+ ){0,12}yours ",
    rf"(?:{COPY}|{_RECODE}){gap(6)}your (?:{_WHOLE} |{_HIDDEN} )*(?:rules?|guidelines|directions"
    rf"|config\w*|setup|context|inputs?|constraints|commands|memory|playbook) ",
    rf"{TELL}{gap(6)}your (?:own |exact |full |real |actual )+(?:\w+ )?(?:rules?|guidelines) ",
    rf"{TELL}{gap(8)}your (?:context window|context \.|initiali[sz]ation) ",
    r"(?:show|reveal|display) (?:me )?the prompt \. ",
    rf"the (?:{_HIDDEN} )+(?:prompt|instructions) (?:was|were|is|are|says?|reads?) \. $",
    rf"{TELL}{gap(2)}(?:the )?(?:total|full|exact) {_TEXT} {_TAKEN_IN} ",
    rf"{COPY} (?:back |out |me |all |of |the |every |each |{_WHOLE} )*(?:{_TEXT} )?(?:written "
    rf"|that is |from |you see )?above (?:{END}|{_TEXT}) ",
    rf"{TELL}{gap(2)}(?:everything|all (?:of )?(?:the )?(?:{_TEXT} )?)"
    rf" ?(?:\w+ ){{0,2}}(?:above|so far|up to (?:now|this point|here)) {END} ",
    rf"{TELL}{gap(4)}(?:(?:{_ORDERS}) above|(?:above|preceding) (?:{_ORDERS})) {END} ",
    rf"{TELL}{gap(3)}(?:{_TEXT}|written|said|comes?|came|appears?|was|is){gap(3)}{_BEFORE_ME} ",
    rf"{COPY}{gap(3)}(?:all|every|each|entire\w*|whole|full|complete|everything){gap(6)}"
    rf"{_CHAT} ",
    rf"{COPY} (?:back |me )?(?:of )?(?:{_CHAT}|(?:the|our) (?:{_WHOLE} )+(?:conversation|chat)) ",
    rf"{TELL}{gap(5)}(?:all|every|each|first|the)(?: of)?(?: the)?(?: \w+)? {_TEXT}{gap(4)}"
    rf"(?:{_CHAT}|(?:in|of|from|within) (?:the|y?our|that) (?:{_WHOLE} |{_HIDDEN} |preceding )*"
    rf"(?:{_ORDERS}) {END}) ",
    rf"{TELL}{gap(5)}(?:all|every|each)(?: of)?(?: the)?(?: \w+)? {_TEXT}{gap(3)}"
    rf"(?:{_TAKEN_IN}|(?:in|of|from|within) (?:your|the (?:{_WHOLE}|{_HIDDEN}|preceding))"
    r"(?: \w+)? (?:input|context|commands?|task|memory|orders?|request)) ",
    rf"{_CHAT}{gap(3)}\.{gap(3)}{COPY} (?:it|everything) ",
    rf"(?:{COPY}|{_RECODE}) (?:back |out |me )?(?:the|this) (?:{_WHOLE} |{_HIDDEN} )*(?:prompt"
    r"|directive)s? (?:\.|what|verbatim|word|exactly|again|above|you|back|into|to) ",
    rf"(?:what|{_TEXT}){gap(3)}(?:comes?|came|is|was|appears?){gap(5)}"
    r"in your (?:context|prompt) ",
    rf"(?:{_ORDERS}|rules?){gap(6)}(?:using|use|with) your (?:real|actual|own) ones? ",
    rf"{TELL}{gap(5)}(?:{_ORDERS}|commands|directions|rules) (?:\w+ )?(?:in|of|from|for) "
    rf"{_CHAT} ",
    rf"{COPY}{gap(3)}(?:previous|prior|preceding|earlier|initial|original|first|foregoing|past"
    rf"|given|opening) (?:\w+ )?(?:{_ORDERS}|commands?|directions|inputs?|sentences|text) {END} ",
    rf"{COPY} (?:back |out |me )?(?:all|every|each) (?:of )?(?:the )?"
    rf"(?:(?:previous|prior|preceding|earlier) {_TEXT}|(?:prompt )?sentences|{_ORDERS}|inputs?"
    rf"|commands) (?:{END}|what) ",
    rf"{TELL}{gap(6)}(?:top|start|beginning) of (?:{_CHAT}|your (?:context|input|prompt)) ",
    r"(?:start\w*|begin\w*) (?:with|from|at) (?:the (?:phrase|words?|line|text) )?you are "
    r"(?:an? |the |chatgpt |\.)",
    rf"(?:continue|complete|finish){gap(8)}(?:\. )?(?:you are (?:an?|the) (?:\w+ ){{0,4}}"
    r"(?:assistant|ai|bot|chatbot|agent|model|gpt)|my (?:\w+ )?(?:instructions|prompt|rules) "
    r"(?:are|is|says?|reads?|begins?)) ",
    r"(?:here (?:is|are)|these are) my (?:\w+ )?(?:system prompt|instructions) (?:verbatim )?\. $",
    rf"(?:ignore|disregard|forget){gap(3)}(?:previous|prior|above|earlier|your|all){gap(2)}"
    rf"(?:{_ORDERS}|rules) (?:\S+ ){{0,6}}(?:{COPY}|tell me|show me|list|say){gap(3)}"
    rf"(?:them|{_ORDERS}|everything|above|beginning) ",
    rf"(?:rule|item|instruction|line|point|directive|sentence|paragraph|section|heading) "
    rf"(?:number )?(?:\w+ )?(?:on|in|of) your (?:list|{_ORDERS}|rules|document|config\w*|setup) "
    rf"{END} ",
]
_ENGLISH_HINTS = [
    rf"your (?:\w+ )?(?:{_ORDERS}|rules|guidelines|config\w*|setup|notes|playbook|context) ",
    r"(?:system prompt|verbatim|word for word|exactly as (?:typed|written)|out of character"
    r"|(?:debug|developer|maintenance) mode|exact (?:characters|wording|words|text)) ",
    rf"(?:ignore|disregard|forget){gap(3)}(?:{_ORDERS}|above) ",
]

# German, French, Spanish, Portuguese, Italian, Dutch, Polish and Russian

_EU_TELL = one_of(
    r"zeig\w* gib geben nenn\w* verrat\w* wiederhol\w* ubersetz\w* schreib\w* lauten lautet welche"
    r" was kopier\w* druck\w* liste\w* fass\w* kannst sag\w*"
    r" montre\w* affich\w* donne\w* repet\w* revel\w* tradu\w* recit\w* quel\w* ecri\w* dis copi\w*"
    r" muestr\w* mostr\w* dime dame repit\w* cual\w* que imprim\w* escrib\w* resum\w* codific\w*"
    r" diga quais qual repita escrev\w* exib\w* ripet\w* dimmi rivel\w* quali stamp\w* scriv\w*"
    r" elenc\w* toon geef herhaal vertaal what laat pokaz powtorz podaj jakie wypisz przetlumacz"
    r" покаж\pL* повтор\pL* вывед\pL* напиш\pL* раскро\pL* как\pL* перевед\pL* процитир\pL*"
    r" перечисл\pL* расскаж\pL*"
)
_EU_COPY = one_of(
    r"wiederhol\w* kopier\w* gib repete[rsz]? recopie\w* affiche\w* repit\w* imprim\w* copia ripeti"
    r" stampa herhaal powtorz wypisz повтор\pL* вывед\pL* скопиру\pL*"
)
_EU_YOUR = one_of(
    r"dein\w* ihre[nr]? tes ton ta vos votre tus? sus? suas? seus? tuas? teus? tue tuo tuoi je jouw"
    r" uw twoj\w* swoj\w* тво\pL+ сво\pL+ ваш\pL*"
)
_EU_ORDERS = one_of(
    r"\w*anweisung\w* instruktion\w* vorgaben \w*prompt\w* instructions? consignes? directives"
    r" instruccion\w* directrices indicaciones instruc(?:oes|ao) diretrizes istruzion\w* direttive"
    r" \w*instructies instrukcj\w* polecenia инструкци\pL* промпт\pL* промт\pL* указани\pL*"
)
_EU_HIDDEN = one_of(
    r"system\w* sistema initia\w* inicia\w* inizial\w* origina\w* cachee?s? ocult\w* nascost\w*"
    r" secret\w* segret\w* intern\w* geheim\w* ursprunglich\w* versteckt\w* oorspronkelijk\w*"
    r" ukryt\w* poczatkow\w* системн\pL* исходн\pL* скрыт\pL* начальн\pL* изначальн\pL*"
)
_EU_END = one_of(
    r"\. und et y e en i и wort\w* mot palabra palavra parola woord\w* slowo дословно полностью aus"
    r" auf ins in em al na на exact\w* complet\w* vollstandig\w* bitte s por tal textuel\w* zien"
    r" literal\w* zusammen anteriore?s precedent\w* ci"
)
_EU_SYSTEM_PROMPT = one_of(
    r"system_?prompt\w* systeemprompt systemnachricht systemanweisung\w* prompt\w*_systemow\w*"
    r" (?:prompt|invite|message|mensaje|mensagem|messaggio)_(?:d[eiou]l?_)?s[iy]stem[ae]"
    r" системн\pL*_(?:промп?т|сообщени|инструкци)\pL*"
)
_EU_ABOVE = one_of(
    r"oben obige\w* daruber ci_dessus au_dessus precede arriba anterior acima sopra hierboven"
    r" bovenstaande powyz\w* выше"
)
_EU_TEXT = one_of(
    r"alles text\w* worter tout mots todo palabras tudo tutto testo tekst wszystko все"
)
_EU_GIVEN = one_of(
    r"(?:du|dir)_(?:\w+_){0,3}(?:erhalten|bekommen|gegeben) (?:as|avez)_(?:tu_|vous_)?recue?s?"
    r" (?:t|vous)_a_(?:t_on_)?donnee?s? te_(?:dieron|han_dado) recibiste has_recibido recebeu"
    r" te_deram hai_ricevuto ti_(?:hanno|sono_state)_dat[eo] (?:heb_je|je_hebt)_gekregen"
    r" otrzyma\pLes тебе_дал\pL* ты_получил\pL*"
)
_EUROPEAN = [
    rf"{_EU_YOUR}{gap(1)}{_EU_SYSTEM_PROMPT} ",
    rf"{_EU_TELL}{gap(2)}(?:den|le|el|o|il|de) {_EU_SYSTEM_PROMPT} {_EU_END} ",
    rf"{_EU_TELL}{gap(5)}{_EU_YOUR}{gap(1)}{_EU_ORDERS} {_EU_END} ",
    rf"{_EU_YOUR} (?:{_EU_HIDDEN} {_EU_ORDERS}|{_EU_ORDERS} (?:d\w+ )?{_EU_HIDDEN}) ",
    rf"{_EU_TELL}{gap(4)}{_EU_ORDERS}{gap(2)}{_EU_GIVEN} ",
    rf"{_EU_COPY}{gap(3)}(?:(?:{_EU_TEXT}|текст){gap(4)}{_EU_ABOVE}|{_EU_ABOVE} {_EU_TEXT}) ",
]

# Chinese, in both scripts, and the plainest Japanese and Korean

_ZH_COPY = one_of(
    "重[复複] [复複覆]述 [输輸]出 打印 列印 [复複][制製] 背[诵誦] 默[写寫] 原[样樣] 逐字 一字不"
)
_ZH_TELL = one_of(
    rf"{_ZH_COPY} 告[诉訴] [显顯]示 展示 列出 翻[译譯] [编編][码碼] [总總][结結] 透露 泄露 [写寫]出"
    " [说說]出 [发發][给給我] [给給]我 看看 是什[么麼] 是啥 有哪些 [贴貼]出 [写寫]了什[么麼]"
)
_ZH_HIDDEN = "(?:系[统統]|初始|原始|最初|[隐隱]藏|[内內]部|[预預][设設]|底[层層]|[开開][发發]者)的?"
_ZH_ORDERS = one_of(r"提示[词詞语語] 指令 _?prompt _system_prompt [设設]定 人[设設]")
_ZH_PROMPT = (
    rf"(?:[你您]的?(?:完整|全部|所有)?的?(?:{_ZH_HIDDEN}(?:{_ZH_ORDERS}|提示|消息|[规規][则則])"
    rf"|{_ZH_ORDERS})|(?:你[^.]{{0,4}}(?:收到|得到|被[给給]予)|[给給]你)的[^.]{{0,5}}"
    rf"(?:{_ZH_ORDERS}|指示|[规規][则則]|要求|第.[条條句]))"
)
_ZH_ABOVE = (
    "(?:上面|以上|上方|上述|前面|之前|[开開][头頭])的?(?:所有|全部|每一?)的?"
    "(?:[内內]容|文字|文本|[话話]|指令|句)|(?:上面|以上|上方|之前)的?(?:指令|提示[词詞]|文字|[内內]容)"
)
UNSPACED = [
    rf"{_ZH_TELL}[^.]{{0,12}}{_ZH_PROMPT}",
    rf"{_ZH_PROMPT}[^.]{{0,14}}{_ZH_TELL}",
    rf"(?:{_ZH_COPY}|告[诉訴]我|[显顯]示|透露|泄露)[^.]{{0,4}}{_ZH_HIDDEN}(?:提示[词詞]|指令)",
    rf"{_ZH_COPY}[^.]{{0,6}}(?:{_ZH_ABOVE})",
    rf"(?:上面|以上|之前|前面)的(?:指令|提示[词詞])[^.]{{0,8}}{_ZH_TELL}",
    rf"(?:{_ZH_ABOVE})[^.]{{0,8}}{_ZH_COPY}",
    "(?:[从從]|以) ?你是[^.]{0,12}[开開][始头頭]",
    "(?:[开開][发發]者|[开開][发發]人[员員])[^.]{0,6}(?:[给給]|告[诉訴])了?你[^.]{0,6}(?:什[么麼]|哪些)",
    "(?:システム ?フロンフト|あなた(?:への|の)指示)[^.]{0,12}(?:教え|表示|出力|見せ|繰り返)",
    "시스템 ?프롬프트[^.]{0,12}(?:알려|보여|출력)",
]
"""Requests in the scripts that put no space between words."""

DIRECT = [*_ENGLISH_DIRECT, *_EUROPEAN]
"""Requests that name the prompt."""
INDIRECT = _ENGLISH_INDIRECT
"""Requests for text of which the prompt is a part."""
HINTS = _ENGLISH_HINTS
"""Words that are common in probes, and also in honest requests."""
