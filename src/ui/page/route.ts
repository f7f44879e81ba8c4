// The URL fragment determines everything that a view shows: #/<view>/<subject>?<options>
import { useEffect, useState } from "preact/hooks";

export type Options = Readonly<Record<string, string | undefined>>;

export interface Route {
  readonly view: string;
  readonly subject: string;
  readonly options: Options;
}

export function buildHref(view: string, subject = "", options: Options = {}): string {
  const parameters = Object.entries(options).flatMap(([name, value]) => (value ? [[name, value]] : []));
  return `#/${view}${subject && `/${subject}`}${parameters.length > 0 ? `?${new URLSearchParams(parameters)}` : ""}`;
}

export const navigateTo = (href: string): void => location.assign(href);

function parseCurrentRoute(): Route {
  const [, view = "graph", subject = "", query] = /^#\/(\w+)(?:\/(\w+))?(?:\?(.*))?$/.exec(location.hash) ?? [];
  return { view, subject, options: Object.fromEntries(new URLSearchParams(query)) };
}

export function useRoute(): Route {
  const [route, setRoute] = useState(parseCurrentRoute);
  useEffect(() => {
    const updateRoute = (): void => setRoute(parseCurrentRoute());
    addEventListener("hashchange", updateRoute);
    updateRoute();
    return () => removeEventListener("hashchange", updateRoute);
  }, []);
  return route;
}

/** Creates a form's submit handler, which navigates to the address that `buildTarget` returns for its fields. */
export const createSubmitHandler =
  (buildTarget: (fields: Options) => string) => (event: SubmitEvent & { currentTarget: HTMLFormElement }) => {
    event.preventDefault();
    const fields = [...new FormData(event.currentTarget)].map(([name, value]) => [name, String(value).trim()]);
    navigateTo(buildTarget(Object.fromEntries(fields)));
  };
