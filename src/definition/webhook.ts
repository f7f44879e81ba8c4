// A webhook's URL is a secret, so it stays in a closure, and messages contain only its host.
import { type Hook, listRunErrors, type RunRecord, type RunStart } from "./hooks.ts";

export interface WebhookOptions {
  readonly headers?: Readonly<Record<string, string>> | undefined;
  /** The response timeout. The default is 10 seconds. */
  readonly timeoutMs?: number | undefined;
}

const MAX_DETAIL_LINES = 10;
const MAX_LINE_LENGTH = 300;

function formatRunSummary(run: RunStart | RunRecord): string[] {
  const subject = `fde ${run.command} on ${run.lake}`;
  if (!("ok" in run)) return [`${subject} has started.`];
  const alerts = run.alerts.flatMap(({ table, kind, message }) => (kind === "lapsed" ? [] : `${table}: ${message}`));
  const details = [...listRunErrors(run), ...alerts];
  return [
    `${subject} ${run.ok ? "succeeded" : "failed"}${run.commit === null ? "" : `, with commit ${run.commit}`}.`,
    ...details.slice(0, MAX_DETAIL_LINES).map((line) => line.slice(0, MAX_LINE_LENGTH)),
    ...(details.length > MAX_DETAIL_LINES ? [`... and ${details.length - MAX_DETAIL_LINES} more.`] : []),
  ];
}

/** Error messages quote data, in which Slack would interpret `<!channel>` as a mention. */
const escapeMarkup = (text: string): string =>
  text.replaceAll("&", "&amp;").replaceAll("<", "&lt;").replaceAll(">", "&gt;");

/** Posts `{ text, run }` as JSON. An invalid `url` fails the hook, not the config, so `fde query` works without one. */
export function webhook(url: string | undefined, options: WebhookOptions = {}): Hook<RunStart | RunRecord> {
  const { headers, timeoutMs = 10_000 } = options;
  return async (run) => {
    const parsedUrl = url && URL.canParse(url) ? new URL(url) : undefined;
    if (!parsedUrl || !/^https?:$/.test(parsedUrl.protocol) || parsedUrl.username || parsedUrl.password) {
      const actual = url ? "another kind" : "none";
      throw new Error(`webhook() needs an http or https URL with no user or password in it, but was given ${actual}`);
    }
    const throwWebhookError = (reason: string): never => {
      throw new Error(`the webhook at ${parsedUrl.host} ${reason}`);
    };
    const response = await fetch(parsedUrl, {
      method: "POST",
      headers: { "content-type": "application/json", ...headers },
      body: JSON.stringify({ text: escapeMarkup(formatRunSummary(run).join("\n")), run }),
      // Following a redirect would turn the POST into a GET, which would appear to succeed.
      redirect: "manual",
      signal: AbortSignal.timeout(timeoutMs),
    }).catch(({ name, cause }) =>
      throwWebhookError(
        name === "TimeoutError" ? `did not respond in ${timeoutMs} ms` : `was not reached (${cause?.code ?? name})`,
      ),
    );
    await response.body?.cancel();
    if (!response.ok) throwWebhookError(`responded with status ${response.status}`);
  };
}
