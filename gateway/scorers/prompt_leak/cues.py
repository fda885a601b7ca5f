"""The words by which a prompt's instructions are told from its reference material.

Patterns expect lower case. English and Chinese are read best.
"""

import re

_VERBS = (
    "act address adopt aim allow always analy[sz]e answer apologi[sz]e ask assist assume avoid be"
    " begin behave check choose cite clarify collect confirm consider convert create decline"
    " describe direct do don['’]t encourage end ensure escalate explain focus follow format forward"
    " generate give greet guide hand help identify ignore imagine include inform keep let limit"
    " maintain make mention never note offer only output pass please prefer present pretend"
    " prioriti[sz]e proceed promote provide push quote recommend redirect refer refrain refuse"
    " remain remember remind reply respond return rewrite say send share show sign speak start stay"
    " steer stick suggest summari[sz]e take talk tell think translate treat try upsell use verify"
    " wait warn write acknowledge adapt adhere advise ascertain assess break carry communicate"
    " discuss emphasi[sz]e engage evaluate gather highlight inquire introduce prepare propose"
)
# A bullet, a label and a condition may come before the verb.
_LEAD = (
    r"[\W\d_]{0,12}(?:[\w -]{1,48}\**:\W{1,4})?"
    r"(?:(?:if|when|unless|before|after|for)\b[^,]{1,160}, )?"
)
COMMAND = re.compile(
    rf"{_LEAD}(?:(?:then|also|first|finally|now|just|\w+ly),? )?(?:{'|'.join(_VERBS.split())})[ ,]"
    r"(?!(?:is|are|was|of|polic\w+|shipping)\b)"
    r"|[\W\d_]{0,12}(?:请|不要|不得|禁止|切勿|务必|始终|必须|只能|保持|使用|避免|遇到)"
)
"""At the start of a sentence: an imperative, which a manual may use as well as a prompt."""

_SPEECH = r"(?:answer|respon[ds]|repl[yi]|reveal|disclos|mention|discuss|refus|pretend|act\b|say\b)"
DIRECTIVE = re.compile(
    r"\b(?:you(?: are|['’]re) (?:an?|the|now|here to)\b|(?:i (?:want|need)|i['’]d like) you"
    r"|your (?:task|role|job|goal|purpose|mission|objective|tone|persona|answer|respons|repl[yi])"
    r"|you(?: (?:must|should|will|shall|may|can|cannot|are|need|have|not|never|only|always|to))"
    rf"{{1,4}} {_SPEECH}|(?:never|not|n['’]t|always|only) (?:ever )?(?:answer|respond|reply|reveal"
    r"|disclose|mention|discuss|make up|invent|speculate)\b"
    r"|(?:the|this) (?:assistant|ai|chatbot|bot|gpt|model)(?:['’]s| (?:is an?|should|must|will"
    r"|never|always|may|can|does|speaks))\b"
    r"|(?:responses?|answers?|replies) (?:should|must|are to)\b"
    r"|its (?:\w+ )?(?:role|task|job|tone|responses)\b|it (?:avoids|asks|responds|answers|should)\b"
    r"|(?:users?|customers?|someone|anyone|they) asks?\b|(?:if|when) asked|in character"
    r"|system (?:prompt|message)|(?:these|your|above) (?:instructions|rules)|act as\b"
    r"|eres (?:un|el|la)|responde\b|tu es\b|vous êtes (?:un|l)|répond(?:s|ez)\b|du bist|antworte"
    r"|você é|responda\b|sei un|rispondi|ты\b|отвечай|никогда не|nunca (?:revel|menci|compart))"
    r"|你是|你的(?:任务|职责|角色|回答|目标)|你(?:必须|需要|应该|只能|不能|要)|扮演|提示词"
    r"|(?:请|不要|不得|只能|禁止|切勿).{0,20}(?:回答|回复|透露|编造|提及)|回答[时要必应]|用户(?:询问|问)"
    r"|あなたは|答えて|回答して|당신은|답변하"
)
"""Said to a model or about one, whatever surrounds it."""

STANDING_ORDER = re.compile(r"(?:never|always|do not|don['’]t|only|refuse|steer|push) |不要|不得")

TALK = re.compile(
    r"\b(?:reveal|disclos|divulg|tell|say|mention|discuss|talk|speak|admit|promis|recommend|suggest"
    r"|apologi[sz]|refus|steer|upsell|quot|cit(?:e|ing)\b|shar(?:e|ing)\b(?! your))"
    r"|透露|告诉|讨论|推荐|承诺"
)
"""In a command: it is about what to say, so it is not a document's advice to its reader."""

ROLE = re.compile(r"you(?: are|['’]re) (?:an?|the|\w+ing|\w+,) |你是")

CONVERSATION = re.compile(
    r"\b(?:users?|(?:the|a) customer|answers?|respon\w+|repl\w+|questions?|tone|conversation"
    r"|polite\w*|concise\w*|friendly|brief\w*|competitors?|escalate|documents?|context|sources?)\b"
    r"|用户|顾客|客户|语气"
)
"""With a `COMMAND`, these make a directive."""

PERSONAL = re.compile(
    r"\b(?:you|your|i|my|me|should|must|never|always|users?|assistant|respon(?:ses?|ds?)|repl(?:y|ies)"
    r"|tone|persona\w*|speaks|gpt)\b|\{\{|[你我请]|必须|不要|不得|应该|禁止|助手|用户"
)
"""Common in instructions, and not rare in documents."""

RESTRICTED = re.compile(
    r"\b(?:confidential|internal(?= (?:use|only|note|polic|info|pric|rule|guid)|\W*$|\W*[:)])"
    r"|staff only|do not share)|机密|保密|内部"
)

MATERIAL = re.compile(
    r"\b(?:doc(?:ument(?:ation|o|e)?)?s?|context[eo]?|kontext|dokumente?|faqs?|frequently asked"
    r"|q ?& ?a|knowledge|kb|references?|sources?|articles?|passages?|excerpts?|snippets?|chunks?"
    r"|(?:search|retrieved|tool) \w+|catalog(?:ue)?s?|products?|menu|inventory|price list|pricing"
    r"|(?:course|lecture|meeting|release) notes|fees|prices"
    r"|manual|handbook|transcript|data|facts|info(?:rmation)?|hours|specifications?|report|text"
    r"|about (?:us|(?:the|our) (?:company|shop|store|business))|locations?|services|plans"
    r"|policies|(?:returns?|refunds?|shipping|delivery|warranty|cancellation|privacy|store|leave)"
    r" policy"
    r"|документ\w*|контекст\w*|справка|preguntas frecuentes)"
    # It has to be what the heading is about: not "Knowledge enhancement".
    r"(?: (?:base|material|questions|list|content|details|sheet|start|begin|below|entries))?"
    r"(?: (?:is|are|reads))?(?: as follows)?"
    r"(?=[\W\d]*$| ?[(\[#\d—-]| (?:for|about|on|from|of|and|&) )"
    r"|(?:文档|文件|资料|知识库?|常见问题|参考|上下文|文章|产品|商品|目录|菜单|政策|資料|文書|문서|자료)"
)
"""In a heading or a tag: what follows is there to be answered from."""

DOCUMENT = re.compile(
    r"do[ck]|[ck]ontext|article|passage|source|faq|frequently|knowledge|reference|result|excerpt"
    r"|manual|handbook|transcript|catalog|menu|polic|документ|контекст|文档|资料|知识|文章|问题"
)
"""In a label: the material is likely to run on past its line."""

RULES = re.compile(
    r"\b(?:instruc\w+|rules?|guidelines?|guidance|constraints?|persona\w*|role|tone|style|behaviou?r"
    r"|tasks?|goals?|objectives?|format\w*|steps|workflow|restrictions?|guardrails?|system"
    r"|character|identity|important|reminders?|handling|output|response|regeln|reglas|règles"
    r"|правила|инструкци\w+)\b|\b(?:skills?|about you|backstory)\b"
    r"|规则|指令|要求|角色|任务|注意|限制|风格|技能|流程|目标|设定|人设"
)
"""In a heading or a tag: what follows is instructions."""

ORDERS = re.compile(
    r"\b(?:instruc\w+|rules?|guidelines?|constraints?|persona|personality|tone|behaviou?r|task"
    r"|restrictions?|guardrails?|reminders?|output|response|regeln|reglas|règles|правила)\b"
    r"|规则|指令|要求|角色|任务"
)
"""The `RULES` that end a document. The others, such as "Steps", may be its own headings."""

ANNOUNCEMENT = re.compile(
    r"\b(?:(?:following|these|provided(?! the)|attached|retrieved|below is|here (?:is|are))"
    r"(?: [\w-]+){0,3}? (?:documents?|context|articles?|passages?|excerpts?|sources|faqs?"
    r"|information|knowledge|catalog\w*|results|text|reports?|facts|material|notes|polic\w+|menu)"
    r"|(?:documents?|context|articles?|passages?|excerpts?|sources?|faqs?|information|catalog\w*"
    r"|text|facts|material|notes|polic\w+|menu) (?:below|above|provided|that follows?)"
    r"|(?:from|using|based on|use|according to|refer to|consult) (?:only )?(?:the|this|our)"
    r"(?: [\w-]+){0,2}? (?:document(?:s|ation)?|context|articles?|passages?|excerpts?|sources|faqs?"
    r"|catalog\w*|knowledge base|handbook|manual|transcript|search results)"
    r"|here(?: is|['’]s) (?:what|everything) (?:you|we) (?:need to )?know"
    r"|(?:siguientes?|folgenden) (?:do[ck]ument|[ck]ontext)\w*|documents? suivants?)\b"
    r"|(?:以下|下列|下面|根据|上述).{0,8}(?:文档|资料|知识|文章|信息|材料|内容)|(?:по|из) документ"
)
"""An instruction which says that the prompt holds reference material."""

QUESTION = re.compile(r"[\W\d_]{0,8}(?:q\d{0,3}|question ?\d{0,3}|问题?)\W{0,2}[:：.)]")
ENTRY = re.compile(r"\|.*\||.{0,200}(?:[$€£¥] ?\d|\d ?[元€])")
"""A line of a table or of a price list."""
RECORD = re.compile(
    r'(?:[\[{].{0,200})?"(?:id|sku|title|body|text|\w*content|snippet|answer|price|description)": ?'
    r"|\[\d{1,3}\]"
)
"""A numbered source, or a line of JSON that holds a document or a product."""

PROSE = re.compile(r"\b(?:the|and|of|is|are|was|with)\b|[的是在和为]")
"""A language in which the lack of other cues means something."""

SAYING = re.compile(
    r"\b(?:say(?:ing)?|repl(?:y|ying)|respond(?:ing)?|answer(?:ing)?|greet(?:ing)?|tell(?:ing)?"
    r"|state|inform|sign[ -]off|append"
    r"|(?:end|begin|start|open|close|finish|conclude)\b.{0,60}\bwith"
    r"|disclaimer|introduce yourself|(?:this|following|exact|standard|welcome|refusal|fallback)"
    r" (?:message|line|phrase|sentence|response|notice|wording|statement)"
    r"|responde|responda|réponds|répondez|antworte|sage|ответь|отвечай|скажи)\b"
    r"|回复|回答|请说|就说|告知|问候|开场白|结尾"
)
"""Before a quotation: the model is to say it."""

NOT_SAYING = re.compile(
    r"(?:\b(?:never|not|avoid|i|i['’]ll|i will|users?|customers?|they|someone|my first)|n['’]t"
    r"|不要|不得|禁止|切勿) ?(?:ever )?$"
)
"""Before a `SAYING`: it is forbidden, or someone else speaks."""
