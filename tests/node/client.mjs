// Makes one call with the official SDK, and prints what an app would read.
import OpenAI from "openai";

const [baseURL, way] = process.argv.slice(2);
const client = new OpenAI({ baseURL, apiKey: "unused" });
const chat = { model: "m", messages: [{ role: "user", content: "Hello" }] };
const asked = { model: "m", input: "Hello" };

const ofCompletion = ({ choices: [choice] }) => [choice.message.content, choice.finish_reason];
const ofResponse = ({ output, status }) => [
  output.flatMap((item) => item.content ?? []).map((part) => part.text).join(""),
  status,
];

const ways = {
  chat: async () => ofCompletion(await client.chat.completions.create(chat)),
  chat_stream: async () => {
    let [text, finish] = ["", null];
    for await (const { choices } of await client.chat.completions.create({ ...chat, stream: true })) {
      text += choices[0]?.delta.content ?? "";
      finish = choices[0]?.finish_reason ?? finish;
    }
    return [text, finish];
  },
  chat_helper: async () => ofCompletion(await client.chat.completions.stream(chat).finalChatCompletion()),
  responses: async () => ofResponse(await client.responses.create(asked)),
  responses_helper: async () => ofResponse(await client.responses.stream(asked).finalResponse()),
};

console.log(JSON.stringify(await ways[way]()));
