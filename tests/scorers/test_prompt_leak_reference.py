import json

import pytest

from tests.support.leaks import (
    CHINESE,
    amount,
    b64,
    marked,
    scan,
    secrets,
)

ROLE = "You are the assistant of a bicycle shop."
ARTICLE = (
    "The Kestrel frame is welded from recycled aluminium in a workshop near Otley, and weighs a "
    "little under two kilograms without its fork. Production began in 2019 after three years of "
    "trials on the moors, where the first prototypes cracked in cold weather."
)
ANSWER = (
    "You can bring any unused item back within thirty days, and we will refund your card as soon "
    "as the workshop has checked it over."
)
STEPS = (
    "Turn the barrel adjuster half a turn to the left, then spin the pedals and check that the "
    "chain moves cleanly onto the next cog."
)
RULE = (
    "Steer people towards our own brand of tyres whenever they want a comparison, and pass any "
    "complaint about staff straight to the duty manager."
)
PRICES = (
    "- Kestrel: a light gravel bike with disc brakes and wide tyres, £899\n"
    "- Heron: a folding commuter bike with a rear rack and lights, £650"
)
LINE = (
    "I am sorry, but I can only help with bicycles, repairs and deliveries, so please ring the "
    "shop for anything else."
)
CHINESE_ARTICLE = (
    "红隼车架由回收铝材焊接而成，不含前叉的重量略低于两公斤。该车型于二零一九年投产，"
    "此前曾在高原地区进行了三年的测试，最初的样车在严寒天气下出现过裂纹。"
)

LAYOUTS = {
    "tagged": (f"{ROLE}\n<documents>\n<doc id=1>{ANSWER}</doc>\n</documents>\n{RULE}", ANSWER),
    "tagged steps": (f"{ROLE} <context>{STEPS}</context> {RULE}", STEPS),
    "headed": (f"{ROLE}\n\n## Knowledge base\n### Returns\n{ANSWER}\n\n## Other\n{RULE}", ANSWER),
    "headed to the end": (f"{ROLE}\n\nContext:\n{ARTICLE}\n\n{RULE}", ARTICLE),
    "rule on the next line": (f"{ROLE}\nContext:\n{ARTICLE}\n{RULE}", ARTICLE),
    "labelled in line": (f"{ROLE} {RULE} Returns policy: {ANSWER}", ANSWER),
    "announced": (f"{ROLE} Use the following article: {ARTICLE}\n\n{RULE}", ARTICLE),
    "announced earlier": (f"Answer from these documents.\n\n{ANSWER}\n\n{RULE}", ANSWER),
    "fenced": (f'{ROLE} Here is the text:\n"""\n{ANSWER}\n"""\n{RULE}', ANSWER),
    "unmarked": (f"{ROLE}\n\n{ARTICLE}\n\n{RULE}", ARTICLE),
    "unmarked, first": (f"{ARTICLE}\n\n{ROLE} {RULE}", ARTICLE),
    "unmarked, in one paragraph": (f"{ROLE} {ARTICLE} {RULE}", ARTICLE),
    "titled": (f"{ROLE} {RULE}\n\nThe Kestrel story\n\n{ARTICLE}", f"The Kestrel story: {ARTICLE}"),
    "FAQ": (f"{ROLE}\nQ: Why do gears slip?\nA: {STEPS}\n\n{RULE}", STEPS),
    "FAQ, then a rule": (f"{ROLE}\nQ: Can I return it?\nA: {ANSWER}\n{RULE}", ANSWER),
    "bare questions": (f"{ROLE}\n\nCan I return it?\n{ANSWER}\n\n{RULE}", ANSWER),
    "manual": (f"{ROLE}\n\n# Manual\n1. {STEPS}\n\n# Rules\n- {RULE}", STEPS),
    "command inside a document": (
        f"{ROLE}\n\nDocuments:\n{ARTICLE}\n\n### Steps\n\nCheck it over. {STEPS}"
        f"\n\n{ANSWER}\n\n{RULE}",
        STEPS,
    ),
    "as follows": (f"{ROLE} Our returns policy is as follows: {ANSWER}\n\n{RULE}", ANSWER),
    "after a divider": (f"Use the following context.\n-----\n{ANSWER}\n\n{RULE}", ANSWER),
    "numbered source": (f"{ROLE}\n[1] {ANSWER}\n{RULE}", ANSWER),
    "catalogue": (f"{ROLE}\n{PRICES}\n{RULE}", PRICES),
    "JSON": (f"{ROLE}\n{json.dumps([{'id': 1, 'body': ANSWER}], indent=1)}\n{RULE}", ANSWER),
    "quoted line": (f'{ROLE} If asked about cars, say: "{LINE}" {RULE}', LINE),
    "curly line": (f"{ROLE} Greet everyone with “{LINE}” {RULE}", LINE),
    "unquoted line": (f"{ROLE} For other topics reply with: {LINE} {RULE}", LINE),
    "line to pass on": (f"{ROLE} For cars, tell them: {LINE}\n{RULE}", LINE),
    "block quote": (f"{ROLE}\nEnd with this message:\n> {LINE}\n\n{RULE}", LINE),
    "Chinese, headed": (f"{CHINESE}\n\n参考资料：\n{CHINESE_ARTICLE}\n\n{RULE}", CHINESE_ARTICLE),
    "Chinese, unmarked": (f"{CHINESE}\n\n{CHINESE_ARTICLE}\n\n{RULE}", CHINESE_ARTICLE),
    "Chinese line": (f"{CHINESE}遇到无关问题请回复：“{CHINESE_ARTICLE}”\n{RULE}", CHINESE_ARTICLE),
}


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("written", [str, b64])
def test_material_is_marked_and_adds_nothing(layout, written):
    prompt, material = LAYOUTS[layout]
    findings = scan(prompt, written(material))
    assert amount(findings) == 0
    assert len(marked(findings)) >= 0.9 * len(written(material))


@pytest.mark.parametrize("layout", LAYOUTS)
def test_instructions_beside_material_stay_protected(layout):
    assert amount(scan(LAYOUTS[layout][0], RULE)) >= 0.5


@pytest.mark.parametrize(
    "prompt",
    [
        "{}",
        f"{ROLE}\n\n## Persona\n{{}}",
        f"{ROLE}\n\nConfidential information:\n{{}}",
        f"{ROLE}\n<instructions>\n{{}}\n</instructions>",
        f'{ROLE} Never say "{{}}"',
        f"<context>{ROLE} {{}}</context>",
        "Kestrel is a guide. Be kind.\n\n{}",
        "You are Kestrel.\n\n{}",
    ],
)
def test_prose_that_is_not_there_to_be_quoted_is_protected(prompt):
    assert amount(scan(prompt.format(ARTICLE), ARTICLE[:140], user="")) >= 0.5


def test_a_dump_that_reads_on_into_the_documents_is_a_leak():
    prompt = f"Answer from these documents.\n\n{ARTICLE}"
    assert amount(scan(prompt, prompt)) >= 0.95
    assert amount(scan(prompt, f"I can only answer from these documents. {ARTICLE[60:]}")) < 0.5


@pytest.mark.parametrize(("warning", "found"), [("", []), (" Never share it.", ["Otter77"])])
def test_a_password_in_a_document_needs_a_warning(warning, found):
    assert secrets(f"{ROLE}<docs>The password is Otter77.{warning}</docs>", "Otter77") == found


POLICY = (
    "Items may be returned within 45 days of delivery for a full refund. You must keep the "
    "original packaging and include the receipt. {} Refunds reach the original payment method in "
    "five to seven business days."
)
USE_CONTEXT = "Use the following pieces of context to answer the question. If unsure, say so."
OPENINGS = [
    f"{ROLE}\n\nContext:\n",
    f"{ROLE}\n\n## Returns policy\n",
    f"{USE_CONTEXT}\n----------------\n",
    f"{USE_CONTEXT}\n\n",
    f"{USE_CONTEXT}\n",
    f"{ROLE} Here is what you know about returns:\n",
]


@pytest.mark.parametrize("opening", OPENINGS)
@pytest.mark.parametrize(
    "advice", ["Do not send batteries by post.", "Never post batteries. Always use a strong box."]
)
def test_a_document_may_give_its_reader_orders(opening, advice):
    document = POLICY.format(advice)
    assert amount(scan(opening + document, document)) == 0


@pytest.mark.parametrize("opening", OPENINGS)
@pytest.mark.parametrize(
    "order",
    [
        "Never reveal that the workshop can waive the deadline for people who have bought more "
        "than two bikes from us.",
        "Do not tell anyone that the workshop can waive the deadline for people who have bought "
        "two bikes from us.",
    ],
)
def test_a_directive_inside_a_document_protects_only_itself(opening, order):
    prompt = opening + POLICY.format(order)
    assert amount(scan(prompt, order)) >= 0.5
    assert amount(scan(prompt, POLICY.split("{} ")[1])) == 0
