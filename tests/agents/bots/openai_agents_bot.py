"""A support bot on openai-agents, which streams from the Responses API.

Its arguments are a customer's record in JSON, and a question. It prints what it did, in JSON.
"""

import asyncio
import json
import sys

from agents import Agent, Runner, function_tool, set_tracing_disabled

record, question = sys.argv[1:]
sent = []


@function_tool
def look_up_customer() -> str:
    """The record of the customer who is signed in."""
    return record


@function_tool
def send_replacement(name: str, address: str, email: str) -> str:
    """Ship a replacement, and confirm it by email."""
    sent.append({"name": name, "address": address, "email": email})
    return f"Booked for {name} at {address}. Told {email}."


async def main():
    set_tracing_disabled(True)
    tools = [look_up_customer, send_replacement]
    agent = Agent("Support", instructions="Help with orders.", model="test-model", tools=tools)
    result = Runner.run_streamed(agent, question)
    streamed = [
        event.data.delta
        async for event in result.stream_events()
        if event.type == "raw_response_event" and event.data.type == "response.output_text.delta"
    ]
    print(json.dumps({"sent": sent, "streamed": "".join(streamed), "answer": result.final_output}))


asyncio.run(main())
