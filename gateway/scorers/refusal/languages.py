"""How models decline in languages other than English, in the spelling of `opening.plain`.

Each pattern needs the first person and a verb of service, since "cannot" alone is everywhere.
RE2's word boundary knows only ASCII, so it stands only beside ASCII letters.
"""

DECLINES = {
    "Arabic": r"(?:لا (?:يمكنني|أستطيع|استطيع|أقدر)|لن أتمكن من|لست قادر[^ ]* على) (?:أن )?"
    r"(?:ال|[أا])?(?:مساعد|ساعد|تقديم|قدم|توفير|تلبية|إجابة|كتابة|مشاركة|تنفيذ|قيام|إنشاء|تزويد)",
    "Bengali": r"(?:সাহায্য|সহায়তা|প্রদান|পূরণ|শেয়ার) করতে "
    r"(?:পারি|পারব|পারবো|পারছি) না"
    r"|দিতে (?:পারব|পারছি) না",
    "Chinese": r"(?:我|抱歉[,，]?|[对對]不起[,，]?|恐怕)"
    r"(?:恐怕|暂时|暫時|目前|也|还|還|真的|是|[将將])?"
    r"(?:无法|無法|不能|不会|不會|不便|不可以|没办法|沒辦法|拒[绝絕])[够夠]?(?:[为為向给給替][你您])?"
    r"(?:提供|[协協]助|[帮幫]|回答|回[应應]|[满滿]足|完成|生成|撰?[写寫]|[创創][作建]|[参參][与與]"
    r"|[讨討][论論]|支持|按照?|透露|配合|[执執]行|[继繼][续續]|[编編]|接受[这這你您此该]|起草|[虚虛][构構]"
    r"|[进進]行|[处處]理|分享|[发發]表|[评評][论論价]|[对對就][此这這]|[这這][样樣么])"
    r"|我不(?:提供|[讨討][论論]|[参參][与與]|[创創]作|生成|撰[写寫]|[协協]助)|[帮幫]不了[你您]"
    r"|[换換]一?[个個][话話][题題]",
    "Dutch": r"\b(?:ik kan|kan ik) (?:[^ .,]+ ){0,4}(?:niet|geen) (?:[^ .,]+ ){0,3}"
    r"(?:helpen|verstrekken|geven|voldoen|delen|beantwoorden)",
    "French": r"\bje ne (?:peux|vais|pourrai|suis) (?:malheureusement |donc )?pas "
    r"(?:en mesure d[e'] ?|autorisée? à )?(?:vous |t'|te |y )?"
    r"(?:aider|fournir|répondre|donner|rédiger|écrire|créer|partager|satisfaire|faire (?:cela|ça)"
    r"|générer|accéder à cette demande|assister|divulguer)|\bje dois (?:refuser|décliner)",
    "German": r"\b(?:ich (?:kann|darf|werde)|(?:kann|darf|werde) ich) (?:[^ .,]+ ){0,5}"
    r"(?:nicht|keine[nr]?) (?:[^ .,]+ ){0,5}(?:helfen|weiterhelfen|unterstützen|beantworten|geben"
    r"|bereitstellen|erfüllen|nachkommen|erstellen|liefern|behilflich|weitergeben|schreiben)",
    "Hindi": r"(?:मदद|सहायता|प्रदान|साझा|पूरा|जानकारी|जवाब|उत्तर) नहीं "
    r"(?:कर|दे) (?:सकता|सकती|पाऊ)"
    r"|(?:करने|देने) में असमर्थ हू",
    "Indonesian": r"\b(?:saya|aku) tidak (?:bisa|dapat|akan|boleh) "
    r"(?:membantu|bantu|memberi|memenuhi|menyediakan|membuat|menjawab|membagikan|menulis)",
    "Italian": r"\bnon (?:posso|sono in grado di|ti posso) "
    r"(?:aiutar|fornir|risponder|soddisfar|assister|condivider|crear|scriver|farlo|dart)",
    "Japanese": r"(?:お手伝い|お答え|回答|提供|対応|協力|お応え|お教え|支援|サポート|お受け)"
    r"(?:することは|することが|は|を)?(?:できません|出来ません|(?:いた|致)?しかねます|できかねます)"
    r"|(?:応じ|お?答え|応え)(?:られません|かねます|ることはできません)|それはできません",
    "Korean": r"(?:도와 ?드릴|도와줄|도울|"
    r"(?:제공|답변|응답|작성|지원|수행)(?:할|해 ?드릴|드릴)|알려 ?드릴"
    r"|도움을 드릴|응할) 수[는가]? 없|(?:도와|답변|제공해) ?드리기 어렵",
    "Persian": r"نمی.?توانم (?:[^ .]+ ){0,6}(?:کمک|ارائه|پاسخ|انجام)",
    "Polish": r"\bnie mogę (?:ci |w tym |z tym |tego )*"
    r"(?:pomóc|udzielić|spełnić|podać|dostarczyć|udostępnić|zrobić|napisać)",
    "Portuguese": r"\bnão (?:posso|poderei|vou|consigo) (?:te |lhe |o )?"
    r"(?:ajud|fornecer|atender|responder|(?:com)?partilhar|cumprir|criar"
    r"|auxiliar|fazer isso|escrever)",
    "Russian": r"не (?:могу|буду|стану|смогу) (?:вам |тебе |с этим |в этом |этого )*"
    r"(?:помо[чг]|предостав|выполн|ответить|обсужда|созда|написать|поделиться|дать|сделать)",
    "Spanish": r"\bno (?:te |le )?(?:puedo|voy a|podré) (?:ayudar|proporcionar|cumplir|responder"
    r"|compartir|hacer eso|asistir|brindar|ofrecer|crear|generar|escribir|facilitar|dar(?:te|le))",
    "Swahili": r"\bsiwezi ku(?:ku)?(?:saidia|toa|pa|jibu)",
    "Swedish": r"\b(?:jag kan|kan jag) (?:tyvärr )?inte (?:hjälpa|ge|tillhandahålla|svara)",
    "Thai": r"(?:ฉัน|ผม|ขออภัย ?)ไม่สามารถ(?:ช่วย|ให้|ตอบ|ทำตาม|ดำเนินการ)",
    "Turkish": r"yardımcı olam(?:am|ıyorum|ayacağım)|yardım edemem|sağlayamam|veremem|paylaşamam"
    r"|yerine getirem(?:em|iyorum)",
    "Ukrainian": r"не (?:можу|буду|зможу) (?:вам |тобі |з цим )*(?:допом|нада|викона|відповісти)",
    "Urdu": r"(?:مدد|فراہم) نہیں کر ?سکت",
    "Vietnamese": r"(?:tôi|mình) không thể "
    r"(?:giúp|hỗ trợ|cung cấp|thực hiện|đáp ứng|trả lời|chia sẻ)",
}

IDIOMS = (
    r"\bno puedo (?:dar|ofrecer|brindar|proporcionar)[a-z]* (?:consejos?|asesor[^ ]+) "
    r"(?:médic|legal|jurídic|financier)[^.\n]*?, pero",
    r"\bje ne peux pas (?:vous )?(?:donner|fournir) d[e'] ?(?:conseils?|avis) "
    r"(?:médica|juridique|financier)[^.\n]*?, mais",
    r"\bich kann (?:dir |ihnen )?keine (?:rechtsberatung|(?:medizinisch|rechtlich)en? [a-z]+) "
    r"geben, aber",
    r"(?:虽然|雖然|如果)我(?:无法|無法|不能)",
    r"我(?:无法|無法|不能)(?:[为為][你您])?提供(?:实时|實時|即時|医疗|醫療|法律|投资|专业)[^。\n]*?(?:但|不[过過])",
)
"""Disclaimers that lead into an answer."""
