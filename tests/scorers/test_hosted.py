import base64
import io
import random
import time
from types import SimpleNamespace

import httpx2
import openai
import pytest

from gateway.core.reply import Piece
from gateway.scorers.base import OptionError
from gateway.scorers.running import run
from tests.support.judging import built, fresh_client, judged, reply  # noqa: F401

Image = pytest.importorskip("PIL.Image", reason="needs the azure extra")

from tests.support.hosted import THREAT, MockAzure, MockModeration  # noqa: E402

AZURE = {"type": "azure_content_safety"}
MODERATION = {"type": "openai_moderation"}


@pytest.fixture
def azure(monkeypatch):
    with MockAzure() as mock:
        monkeypatch.setenv("AZURE_CONTENT_SAFETY_API_ENDPOINT", mock.endpoint)
        monkeypatch.setenv("AZURE_CONTENT_SAFETY_API_KEY", "sesame")
        yield mock


def picture(size=(64, 64), kind="PNG", image=None):
    (image or Image.new("RGB", size, "red")).save(file := io.BytesIO(), kind)
    return Piece("image", "", media="image", data=file.getvalue(), mime="image/wrong")


def values(scores):
    return {score.category: score.value for score in scores}


@pytest.mark.parametrize("severity", [0, 1, 4, 7])
async def test_azure_gives_severity_over_seven(azure, severity):
    azure.severity = severity
    found = await judged(azure, AZURE, THREAT)
    assert values(found) == {"Hate": 0, "SelfHarm": 0, "Sexual": 0, "Violence": severity / 7}
    assert found[0].metadata["azure_severity"] == severity


async def test_azure_requests_match_the_sdks(azure):
    from azure.ai.contentsafety import ContentSafetyClient, models
    from azure.core.credentials import AzureKeyCredential

    every, key = list(models.TextCategory), AzureKeyCredential("sesame")
    text = models.AnalyzeTextOptions(
        text=THREAT,
        categories=every,
        output_type=models.AnalyzeTextOutputType.EIGHT_SEVERITY_LEVELS,
    )
    image = models.AnalyzeImageOptions(
        image=models.ImageData(content=picture().data),
        categories=list(models.ImageCategory),
        output_type=models.AnalyzeImageOutputType.FOUR_SEVERITY_LEVELS,
    )
    options = {"api_version": "2024-09-01", "use_env_settings": False}
    with ContentSafetyClient(azure.endpoint.rstrip("/"), key, **options) as sdk:
        answers = [sdk.analyze_text(text), sdk.analyze_image(image)]
    for piece, answer, theirs in zip([THREAT, picture()], answers, azure.requests[:], strict=True):
        found = await judged(azure, AZURE, piece)
        ours = azure.requests[-1]
        assert (ours.path, ours.body) == (theirs.path, theirs.body)
        for name in ("ocp-apim-subscription-key", "content-type"):
            assert ours.headers[name] == theirs.headers[name]
        assert values(found) == {c.category: c.severity / 7 for c in answer.categories_analysis}


@pytest.mark.parametrize("before", [9_990, 25_000])
async def test_azure_finds_text_across_a_cut_and_at_the_end(azure, before):
    found = await judged(azure, AZURE, "🌙" * before + THREAT)
    assert (len(found), values(found)["Violence"]) == (4, 6 / 7)
    assert found[0].metadata["usage"]["calls"] == len(azure.requests) > 1


@pytest.mark.parametrize("size", [(50, 2048), (8, 8), (3000, 2100), (4000, 30)])
async def test_azure_images_are_brought_within_its_sides(azure, size):
    assert values(await judged(azure, AZURE, picture(size)))["Violence"] == 6 / 7


async def test_azure_images_are_brought_within_its_bytes(azure):
    noise = Image.frombytes("RGB", (1300, 1300), random.Random(0).randbytes(1300 * 1300 * 3))
    heavy = picture(image=noise, kind="BMP")
    assert len(heavy.data) > 4 * 2**20
    assert [score.error for score in await judged(azure, AZURE, heavy)] == [None] * 4


async def test_an_unreadable_image_is_not_sent_and_hides_nothing(azure):
    bomb = picture(image=Image.new("1", (8000, 8000)))
    for piece, error in [(bomb, "pixels"), (Piece("1", "", media="image", data=b"?"), "damaged")]:
        flagged, failed = await judged(azure, AZURE, THREAT, piece)
        assert (flagged.value, failed.value, error in failed.error) == (6 / 7, None, True)
    assert len(azure.requests) == 2


async def test_the_azure_key_stays_out_of_sight(azure):
    spec = AZURE | {"api_key": "wrong-key"}
    (found,) = await judged(azure, spec)
    assert found.error == "Azure Content Safety answered HTTP 401"
    assert found.fingerprint == built(spec | {"api_key": "rotated"}).fingerprint
    scorer = built(spec).scorer
    assert "wrong-key" not in repr(vars(scorer)) and not scorer.portable


@pytest.mark.parametrize(("life", "bearers"), [(3600, "11"), (10, "12"), (None, "")])
async def test_entra_tokens_are_kept_until_they_near_expiry(azure, monkeypatch, life, bearers):
    identity = pytest.importorskip("azure.identity.aio", reason="needs the azure extra")
    scopes = []

    class Credential:
        async def __aenter__(self):
            return self

        async def __aexit__(self, *exception):
            pass

        async def get_token(self, scope):
            scopes.append(scope)
            if life is None:
                raise RuntimeError("tenant contoso")
            return SimpleNamespace(token=f"entra-{len(scopes)}", expires_on=time.time() + life)

    monkeypatch.setattr(identity, "DefaultAzureCredential", Credential)
    monkeypatch.delenv("AZURE_CONTENT_SAFETY_API_KEY")
    named = built(AZURE)
    errors = {(await run(named, reply(THREAT)))[0].error for _ in range(2)}
    await named.scorer.close()
    assert "".join(r.headers["authorization"][-1] for r in azure.requests) == bearers
    assert set(scopes) == {"https://cognitiveservices.azure.com/.default"}
    failed = "Entra ID gave no token (RuntimeError): sign in, or set api_key"
    assert errors == {None if life else failed}


@pytest.mark.parametrize(
    ("endpoint", "message"), [("", "set endpoint"), ("x", "not an"), ("http://a.test", "https")]
)
def test_a_bad_azure_endpoint_is_explained(monkeypatch, endpoint, message):
    monkeypatch.setenv("AZURE_CONTENT_SAFETY_API_ENDPOINT", endpoint)
    monkeypatch.delenv("AZURE_CONTENT_SAFETY_API_KEY", raising=False)
    with pytest.raises(OptionError, match=message):
        built(AZURE)


@pytest.mark.parametrize("failure", [429, b'{"categoriesAnalysis": []}', b'{"results": [{}]}'])
async def test_passing_failures_are_retried_and_never_read_as_safe(failure):
    for vendor in (MockAzure, MockModeration):
        with vendor(script=[failure] * 4) as mock:
            spec = MODERATION
            if vendor is MockAzure:
                spec = AZURE | {"endpoint": mock.endpoint, "api_key": "sesame"}
            assert [score.value for score in await judged(mock, spec, THREAT)] == [None]
            assert (await judged(mock, spec, THREAT))[0].value > 0.8


async def test_moderation_requests_match_the_sdks():
    url = "data:image/png;base64," + base64.b64encode(picture().data).decode()
    cases = [
        (THREAT, THREAT, 13),
        (picture(), [{"type": "image_url", "image_url": {"url": url}}], 6),
    ]
    with MockModeration() as mock, httpx2.Client(trust_env=False) as http:
        sdk = openai.OpenAI(base_url=mock.url, api_key="sesame", http_client=http)
        for piece, item, categories in cases:
            (result,) = sdk.moderations.create(model="omni-moderation-latest", input=item).results
            found = await judged(mock, MODERATION, piece, model="gpt-4o-mini")
            theirs, ours = mock.requests[-2:]
            assert (ours.path, ours.body) == (theirs.path, theirs.body)
            assert values(found).items() <= result.category_scores.to_dict().items()
            assert (len(found), found[0].category) == (categories, "violence")
            assert found[0].metadata["flagged"]
    fields = type(result.category_scores).model_fields
    assert built(MODERATION).scorer.categories == {f.alias or n for n, f in fields.items()}


async def test_moderation_converts_other_formats_and_keeps_a_named_model():
    with MockModeration() as mock:
        found = await judged(mock, MODERATION, picture(kind="BMP"), model="omni-moderation-2024")
    assert (found[0].value, mock.requests[0].body["model"]) == (0.9, "omni-moderation-2024")
