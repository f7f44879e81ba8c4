import type { ComponentChildren } from "preact";
import type { RequestState } from "../live.ts";

type Children = { children: ComponentChildren };

export const ErrorMessage = ({ children }: Children) => (
  <p class="failure" role="alert">
    {children}
  </p>
);

export const MutedText = ({ children }: Children) => <p class="muted">{children}</p>;

/** Renders the response to `request` with `children`, or its error, or a loading indicator. */
export function Await<T>({
  request,
  children,
}: {
  request: RequestState<T>;
  children: (value: T) => ComponentChildren;
}) {
  if (request.error !== undefined) return <ErrorMessage>{request.error}</ErrorMessage>;
  return request.value === undefined ? <p class="muted loading">Loading…</p> : children(request.value);
}

export const Section = ({ title, aside, children }: Children & { title: string; aside?: ComponentChildren }) => (
  <section aria-label={title}>
    <header>
      <h3>{title}</h3>
      {aside}
    </header>
    {children}
  </section>
);

/** A side panel for the item that is selected in a view. */
export const Panel = ({ title, close, children }: Children & { title: string; close: string }) => (
  <aside class="panel" aria-label={title}>
    <header>
      <h2>{title}</h2>
      <a class="button plain" href={close} aria-label="Close">
        ×
      </a>
    </header>
    {children}
  </aside>
);

/** A set of links, of which `selected` is the current page. */
export const LinkTabs = (props: { kind: string; selected: string; hrefs: Readonly<Record<string, string>> }) => (
  <nav class={props.kind} aria-label={Object.keys(props.hrefs).join(", ")}>
    {Object.entries(props.hrefs).map(([name, href]) => (
      <a key={name} href={href} aria-current={name === props.selected && "page"}>
        {name}
      </a>
    ))}
  </nav>
);

/** Text that wraps at `breaks`, and elsewhere only within a part that is too long for a line. */
export const WrappedText = ({ text, breaks }: { text: string; breaks: RegExp }) =>
  text.split(breaks).map((part, index) => (
    <span key={index} class="unbroken">
      {part}
    </span>
  ));

export const Field = ({
  label,
  ...input
}: {
  label: string;
  name: string;
  defaultValue?: string | undefined;
  placeholder?: string;
  list?: string;
}) => (
  <label class="field">
    {label}
    <input type="text" {...input} autocomplete="off" spellcheck={false} />
  </label>
);
