import { useEffect } from "preact/hooks";
import { CompareView } from "./compare/view.tsx";
import { Await, ErrorMessage, MutedText } from "./components/common.tsx";
import { ConsoleView } from "./console.tsx";
import { GraphView } from "./graph/view.tsx";
import { StatusContext, useApiResponse, usePolledStatus, useStatus } from "./live.ts";
import { type Route, useRoute } from "./route.ts";
import { RunsView } from "./runs.tsx";
import { Sidebar } from "./sidebar.tsx";
import { TableView } from "./table/view.tsx";
import { Theme, useScheme } from "./theme.ts";
import { TopBar } from "./top-bar.tsx";

function Problems() {
  return (
    <div class="page">
      <h1>The definitions have errors</h1>
      <MutedText>
        This page updates once they are fixed. Until then, runs, comparisons and SQL show the current lake.
      </MutedText>
      {useStatus().problems.map(({ file, table, message }, index) => (
        <ErrorMessage key={index}>
          <b>{[file, table].filter(Boolean).join(": ")}</b>
          {message}
        </ErrorMessage>
      ))}
    </div>
  );
}

function Workspace({ route }: { route: Route }) {
  const hasDefinitionErrors = useStatus().problems.length > 0;
  const overview = useApiResponse("overview", hasDefinitionErrors ? undefined : {});
  const tables = overview.value?.tables ?? [];
  const renderView = () => {
    if (route.view === "runs") return <RunsView {...route} />;
    if (route.view === "compare") return <CompareView {...route} tables={tables} />;
    if (route.view === "sql") return <ConsoleView {...route} tables={tables} />;
    if (hasDefinitionErrors) return <Problems />;
    return (
      <Await request={overview}>
        {(response) =>
          route.view === "tables" ? (
            <TableView key={route.subject} {...route} {...response} />
          ) : (
            <GraphView {...route} {...response} />
          )
        }
      </Await>
    );
  };
  return (
    <>
      <Sidebar route={route} tables={tables} />
      <main tabIndex={-1}>{renderView()}</main>
    </>
  );
}

export function App() {
  const route = useRoute();
  const status = usePolledStatus();
  const [scheme, toggleScheme] = useScheme();
  useEffect(() => {
    document.title = [route.subject || route.view, status.value?.project, "fde"].filter(Boolean).join(" · ");
  }, [route, status.value?.project]);
  return (
    <Theme.Provider value={scheme}>
      <StatusContext.Provider value={status.value}>
        <button type="button" class="button skip" onClick={() => document.querySelector("main")?.focus()}>
          Skip to the view
        </button>
        <TopBar route={route} status={status.value} scheme={scheme} onToggleScheme={toggleScheme} />
        {status.error && <ErrorMessage>{status.error}</ErrorMessage>}
        {status.value && <Workspace route={route} />}
      </StatusContext.Provider>
    </Theme.Provider>
  );
}
