"""A support bot on LangChain, which streams from Chat Completions.

Its arguments are a customer's record in JSON, and a question. It prints what it did, in JSON.
"""

import json
import sys

from langchain.agents import create_agent
from langchain_openai import ChatOpenAI

record, question = sys.argv[1:]
sent = []


def look_up_customer() -> str:
    """The record of the customer who is signed in."""
    return record


def send_replacement(name: str, address: str, email: str) -> str:
    """Ship a replacement, and confirm it by email."""
    sent.append({"name": name, "address": address, "email": email})
    return f"Booked for {name} at {address}. Told {email}."


tools = [look_up_customer, send_replacement]
agent = create_agent(ChatOpenAI(model="test-model"), tools, system_prompt="Help with orders.")
streamed = answer = ""
for mode, item in agent.stream({"messages": [question]}, stream_mode=["messages", "values"]):
    if mode == "values":
        answer = item["messages"][-1].content
    elif item[1]["langgraph_node"] == "model":
        streamed += item[0].content
print(json.dumps({"sent": sent, "streamed": streamed, "answer": answer}))
