import { useRef, useState } from "preact/hooks";
import { WrappedText } from "./common.tsx";

const KEYWORDS =
  "select|from|where|group|order|by|having|qualify|limit|with|as|on|using|join|left|inner|cross|full|lateral|union|all|distinct|" +
  "case|when|then|else|end|and|or|not|is|null|in|over|partition|filter|exclude|materialized|between|desc|true|false";
const TOKEN = new RegExp(`(--.*|/\\*[^]*?\\*/|'[^']*'|"[^"]*"|\\b(?:${KEYWORDS})\\b)`, "i");
const TOKEN_CLASSES: Readonly<Record<string, string>> = { "-": "comment", "/": "comment", "'": "text", '"': "name" };

export const Sql = ({ sql }: { sql: string }) => (
  <pre class="code">
    {sql
      .trim()
      .split(TOKEN)
      .map((part, index) =>
        index % 2 === 0 ? (
          part
        ) : (
          <span key={index} class={TOKEN_CLASSES[part.charAt(0)] ?? "keyword"}>
            {part}
          </span>
        ),
      )}
  </pre>
);

export function Command({ command }: { command: string }) {
  const codeElement = useRef<HTMLElement>(null);
  const [feedback, setFeedback] = useState("");
  const copyCommand = async (): Promise<void> => {
    if (codeElement.current) getSelection()?.selectAllChildren(codeElement.current);
    // The clipboard API is unavailable over plain HTTP to another machine. The selection is the fallback.
    const clipboardWrite = navigator.clipboard?.writeText(command) ?? Promise.reject();
    setFeedback(await clipboardWrite.then(() => "Copied").catch(() => "Selected"));
  };
  return (
    <div class="command">
      <code ref={codeElement}>
        <WrappedText text={command} breaks={/(?<= )(?=--)/} />
      </code>
      <button type="button" class="button" onClick={copyCommand} onBlur={() => setFeedback("")}>
        {feedback || "Copy"}
      </button>
    </div>
  );
}
