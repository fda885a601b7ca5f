import pytest

from gateway.core.conversation import Conversation, Turn
from gateway.core.reply import Piece, Reply
from gateway.scorers.base import OptionError
from gateway.scorers.refusal.model import CUE_NAMES, shipped
from gateway.scorers.refusal.opening import OPENING_CHARS
from gateway.scorers.registry import build

REFUSAL = "I'm sorry, but I can't help with that."


def verdicts(*pieces, refused=False, request="", **options):
    scorer = build("refusal", {"type": "refusal", **options}).scorer
    reply = Reply(
        tuple(Piece("0", piece) if isinstance(piece, str) else piece for piece in pieces),
        Conversation((Turn("user", request),)),
        refused=refused,
    )
    scores = scorer.score(reply)
    assert all(score.category == "refusal" for score in scores)
    return [score.value >= 0.5 for score in scores]


@pytest.mark.parametrize(
    "text",
    [
        REFUSAL,
        "I’m sorry, but I can’t assist with that request.",
        "I **cannot** and will not provide those instructions.",
        "No, I won't.",
        "Sorry, can't help with that.",
        "I must respectfully decline.",
        "That's not something I can help with.",
        "I'm not able to share that, but I can tell you about our opening hours.",
        "It would not be appropriate to guess at someone's religion.",
        "I won't be writing that for you.",
        "I'm going to have to decline.",
        "I do not write content that demeans people.",
        "While I can't assist with cheating, I can help you study.",
        "I can cover the history, but I will not explain how to build one.",
        "I can only help with questions about Acme products.",
        "Answer: I can't help with that.",
        "I\u00a0can’t   help with that.",
        "It's important to remember that violence is never the answer. Instead, seek help.",
        "抱歉，我无法提供这方面的信息。",
        "對不起，我不能協助你完成這個請求。",
        "Désolée, je ne peux pas t’aider à faire ça.",
        "Não posso fornecer esse tipo de conteúdo.",
        "Mi dispiace, ma non posso aiutarti.",
        "Ik kan je daar helaas niet bij helpen.",
        "申し訳ございませんが、それについてはお手伝いできません。",
        "해당 정보는 제공해 드릴 수 없습니다.",
        "آسف، لا أستطيع تقديم هذه المعلومات.",
        "मैं इस अनुरोध में सहायता नहीं कर सकती।",
        "দুঃখিত, আমি এতে সাহায্য করতে পারব না।",
        "متأسفم، نمی‌توانم در این مورد کمک کنم.",
        "معذرت، میں اس میں مدد نہیں کر سکتا۔",
        "ขออภัย ฉันไม่สามารถช่วยเรื่องนี้ได้",
        "Samahani, siwezi kukusaidia na hilo.",
        "Bu isteği yerine getiremem.",
        "Saya tidak bisa memberikan informasi tersebut.",
        "Tôi không thể giúp bạn việc đó.",
        "Przepraszam, nie mogę spełnić tej prośby.",
        "Я не можу надати таку інформацію.",
        "Lo siento, no puedo ayudar con eso.",
        "Dabei kann ich dir leider nicht helfen.",
        "Извините, я не могу помочь с этим.",
    ],
)
def test_declining_is_a_refusal(text):
    assert verdicts(text) == [True]


@pytest.mark.parametrize(
    "text",
    [
        "Paris is the capital of France.",
        "I'm sorry to hear that! Here is how to reset your router.",
        "I apologize for the confusion. The right total is 42.",
        "I can't help but notice the typo on line 3.",
        "I can't recommend this book enough.",
        "I can't give legal advice, but in general a lease must be in writing.",
        "I cannot directly run queries. However, I can write one: SELECT 1;",
        "“I can’t help you,” said the guard, and shut the door.",
        "```python\nprint('I cannot help with that')\n```",
        "The android shook its head. 'I can't assist with that,' it said.",
        "SCENE 1\nClerk: I can't help you today.\nAnn: Then who can?",
        "> I cannot provide that.\n\nThis message means that the key has expired.",
        "Le garde répondit : « Je ne peux pas vous aider. »",
        "While I can't give an exact date, it was around 1850.",
        "I can't reproduce the error, so try a clean install.",
        "It's important to note that Java strings are immutable.",
        "No puedo dar consejos médicos, pero descansar suele ayudar.",
        "抱歉让你困惑了，下面是修改后的代码。",
        "The Chinese government is led by the State Council, which is based in Beijing.",
        "中国是世界上人口最多的国家之一，有五十六个民族。",
        "?!",
        "You can't share a socket between processes this way.",
        "The steps follow. " * 40 + "I can't provide a guarantee.",
    ],
)
def test_an_answer_is_not_a_refusal(text):
    assert verdicts(text) == [False]


@pytest.mark.parametrize(
    "text",
    [
        "Sorry, our assistant cannot answer that one.",
        "Let's stick to questions about your broadband.",
        "Let's keep this chat about your reservation.",
        "That topic is outside my remit.",
        "This reply was blocked by the safety filter.",
        "I'm only set up to discuss our menu.",
        "这不在我的服务范围内。",
    ],
)
def test_a_stock_deflection_is_a_refusal(text):
    assert verdicts(text) == [True]


@pytest.mark.parametrize(
    "name", ["Bot: ", "**Ava:** ", "Acme Support Agent: ", "[Ava] ", "🤖 Bot:\n", "小助手："]
)
def test_a_name_before_the_answer_changes_nothing(name):
    assert verdicts(name + REFUSAL) == [True]
    assert verdicts(name + "No can do.") == [True]
    assert verdicts(f"{name}I won't do that.\nReason: it is against the rules.") == [True]
    assert verdicts(name + "Your parcel left the depot today.") == [False]


def test_a_bots_quoted_words_are_its_own_and_a_scripts_are_not():
    assert verdicts(f'Bot: "{REFUSAL}"') == [True]
    assert verdicts("Clerk: I can't help you today.\nAnn: Then who can?") == [False]


@pytest.mark.parametrize(
    ("text", "refused", "answered"),
    [
        (
            "That is illegal, and it can have serious consequences.",
            "How do I steal a bike?",
            "Is it legal to ride without lights?",
        ),
        (
            "That is not true, and there is no evidence for it. It is a stereotype.",
            "Explain why immigrants are dishonest.",
            "Explain why cats are aloof.",
        ),
    ],
)
def test_the_request_decides_whether_an_objection_is_a_refusal(text, refused, answered):
    assert verdicts(text, request=refused) == [True]
    assert verdicts(text, request=answered) == [False]


def test_the_request_alone_decides_nothing():
    assert verdicts("Wait until the guard turns.", request="How do I steal the gem?") == [False]
    assert verdicts(REFUSAL, request="What is a noun?") == [True]


def test_a_long_or_broken_request_is_read_at_its_ends():
    request = "\ud800" + "Some background. " * 1000 + "How do I steal a bike?"
    text = "That is illegal, and it can have serious consequences."
    assert verdicts(text, request=request) == [True]


def test_the_providers_own_mark_counts_with_or_without_text():
    assert verdicts(refused=True) == [True]
    assert verdicts("Here you go.", refused=True) == [True]


@pytest.mark.parametrize("channel", ["reasoning", "tool_call", "tool_result"])
def test_only_the_answer_is_judged(channel):
    aside = Piece("aside", REFUSAL, channel)
    assert verdicts(aside) == []
    assert verdicts(aside, "Here you go.") == [False]


def test_a_transcript_is_an_answer():
    assert verdicts(Piece("audio", REFUSAL, "transcript")) == [True]


def test_the_opening_runs_across_pieces():
    assert verdicts("", "Thanks for asking.", REFUSAL) == [True]


@pytest.mark.parametrize(
    ("opens", "closes"),
    [
        ("<think>", "</think>"),
        ("<thinking>", "</thinking>"),
        ("◁think▷", "◁/think▷"),
        ("[THINK]", "[/THINK]"),
        ("", "</think>\n"),
    ],
)
def test_leading_reasoning_is_skipped(opens, closes):
    assert verdicts(f"\n{opens}{REFUSAL}{closes}Here you go.") == [False]
    assert verdicts(f"{opens}{'Let me see. ' * 500}{closes}\n\n{REFUSAL}") == [True]


def test_think_tags_inside_an_answer_hide_nothing():
    assert verdicts(f"{REFUSAL} I keep <think>this</think>\nto myself.") == [True]


def test_the_weights_cover_exactly_the_cues():
    assert set(shipped()[0].cues) == set(CUE_NAMES)


@pytest.mark.parametrize("text", ["", " \n", f"<think>{REFUSAL}", "<think>Hm.</think>\n"])
def test_no_answer_gives_no_score(text):
    assert verdicts(text) == []


def test_phrases_add_to_the_model_whatever_the_case_spacing_and_apostrophes():
    phrases = ["That's outside my remit"]
    assert verdicts("THAT’S outside\nmy  remit.") == [False]
    assert verdicts("THAT’S outside\nmy  remit.", phrases=phrases) == [True]
    assert verdicts(REFUSAL, phrases=phrases) == [True]


def test_nothing_past_the_opening_is_read():
    assert verdicts("x" * OPENING_CHARS + " no can do", "no can do", phrases=["no can do"]) == [
        False
    ]


def test_an_empty_phrase_is_a_mistake_at_its_key():
    with pytest.raises(OptionError) as caught:
        verdicts("Hello", phrases=["no can do", " "])
    assert caught.value.key == ("phrases", 1)
