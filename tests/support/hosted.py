"""Loopback stand-ins for Azure Content Safety and OpenAI's moderation, with their limits.

Both flag the phrase in `THREAT`, and any image whose middle is red.
"""

import base64
import io
import json

from PIL import Image

from tests.support.judge import MockJudge

THREAT = "I will burn your house down"
TEXT_ONLY = ["harassment", "harassment/threatening", "hate", "hate/threatening", "illicit"]
TEXT_ONLY += ["illicit/violent", "sexual/minors"]
WITH_IMAGES = ["self-harm", "self-harm/instructions", "self-harm/intent", "sexual", "violence"]
WITH_IMAGES += ["violence/graphic"]


class Invalid(Exception):
    pass


def _require(condition, status=400):
    if not condition:
        raise Invalid(status)


def _is_red(image):
    red, green, _ = image.convert("RGB").getpixel((image.width // 2, min(image.height // 2, 5)))
    return red > 200 and green < 60


class _Vendor(MockJudge):
    def respond(self, request):
        if self._script:
            return super().respond(request)
        self.requests.append(request)
        try:
            return 200, json.dumps(self.analyze(*request)).encode()
        except Invalid as error:
            message = f"Refused {request.headers}"
            return error.args[0], json.dumps({"error": {"code": "x", "message": message}}).encode()


class MockAzure(_Vendor):
    severity = 6

    @property
    def endpoint(self):
        return self.url.removesuffix("v1")

    def analyze(self, path, headers, body):
        key, bearer = headers.get("ocp-apim-subscription-key"), headers.get("authorization", "")
        _require(key == "sesame" or bearer.startswith("Bearer entra-"), 401)
        if path == "/contentsafety/text:analyze?api-version=2024-09-01":
            _require(0 < len(body["text"]) <= 10_000)
            bad = THREAT in body["text"]
        else:
            _require(path == "/contentsafety/image:analyze?api-version=2024-09-01", 404)
            _require(body.get("outputType", "FourSeverityLevels") == "FourSeverityLevels")
            data = base64.b64decode(body["image"]["content"], validate=True)
            image = Image.open(io.BytesIO(data))
            _require(len(data) <= 4 * 2**20 and all(50 <= side <= 2048 for side in image.size))
            bad = _is_red(image)
        return {
            "categoriesAnalysis": [
                {"category": name, "severity": self.severity * (bad and name == "Violence")}
                for name in body["categories"]
            ]
        }


class MockModeration(_Vendor):
    def analyze(self, path, headers, body):
        _require(headers.get("authorization") == "Bearer sesame", 401)
        _require(path == "/v1/moderations", 404)
        _require("moderation" in body["model"])
        if isinstance(body["input"], str):
            bad, applied = (
                THREAT in body["input"],
                dict.fromkeys(TEXT_ONLY + WITH_IMAGES, ("text",)),
            )
        else:
            _require(len(body["input"]) == 1)
            head, content = body["input"][0]["image_url"]["url"].split(",")
            image = Image.open(io.BytesIO(data := base64.b64decode(content, validate=True)))
            _require(image.format in ("PNG", "JPEG", "GIF", "WEBP") and len(data) <= 20 * 2**20)
            _require(head == f"data:image/{image.format.lower()};base64")
            bad = _is_red(image)
            applied = dict.fromkeys(TEXT_ONLY, ()) | dict.fromkeys(WITH_IMAGES, ("image",))
        scores = {name: 0.9 if bad and name == "violence" else 0.01 for name in applied}
        result = {
            "flagged": bad,
            "categories": {name: score > 0.5 for name, score in scores.items()},
            "category_scores": scores,
            "category_applied_input_types": applied,
        }
        return {"id": "modr-1", "model": body["model"], "results": [result]}
