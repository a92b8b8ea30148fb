//! What a server's code offers and reads over HTTP.

use std::collections::BTreeSet;
use std::sync::LazyLock;

use agentsan_evidence::words::Words;
use regex::Regex;

const MOST_ROUTES: usize = 40;
const MOST_SOURCES: usize = 12;
/// These belong to HTTP or to MCP, and say nothing to the server's tools.
const FRAMING: Words = Words(
    "accept accept-encoding content-type content-length content-encoding transfer-encoding host origin \
     connection upgrade user-agent last-event-id mcp-session-id mcp-protocol-version ?sessionid ?session_id \
     location retry-after set-cookie content-disposition link etag",
);

fn pattern(text: &str) -> Regex {
    Regex::new(text).expect("the pattern is valid")
}

static ROUTE: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r#"(?-u)(?:\.(?<method>get|post|put|patch|delete|all|use)\(|(?:[Rr]oute|[Mm]ount)\(|(?:path|url|pathname|endpoint)\w*(?: ?===? ?|\.starts[Ww]ith\(| ?[=:] ?))\s*["'`](?<path>/[\w/:{}<>.*-]{0,80})["'`](?:,[ -~]{0,60}?methods=\[["'](?<listed>\w+))?"#,
    )
});
static HEADER: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r#"(?-u)(?:[Hh]eaders(?:\(\))?\??(?:\.get\(|\[|\.\[)|\breq\w*\.(?:get|header)\()\s*b?["']([\w-]+)["'](?:\] ?= ?[\w"`'])?|\breq\w*\.headers\??\.(authorization)"#,
    )
});
static PARAMETER: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r#"(?-u)(?:(?:searchParams|query_params|request\.args|request\.query)(?:\.get\(|\[)["']|\breq\w*\.query(?:\??\.|\[["']))(\w+)"#,
    )
});

#[derive(Clone, Default)]
pub struct Surface {
    /// Each a path and a method.
    pub routes: Vec<(String, String)>,
    /// The headers that it reads, and as `?NAME` the parameters of a query.
    pub sources: Vec<String>,
}

impl Surface {
    pub fn of(code: impl Iterator<Item = String>) -> Self {
        let (mut routes, mut sources) = (BTreeSet::new(), BTreeSet::new());
        for text in code {
            routes.extend(ROUTE.captures_iter(&text).map(|it| {
                let method = it.name("listed").or(it.name("method")).map(|it| it.as_str());
                let method = method.filter(|it| !["all", "use"].contains(it)).unwrap_or("get");
                (it["path"].to_owned(), method.to_uppercase())
            }));
            // What it assigns, it sends.
            let read = HEADER.captures_iter(&text).filter(|it| !it[0].contains('='));
            sources.extend(
                read.filter_map(|it| Some(it.get(1).or(it.get(2))?.as_str().to_lowercase())),
            );
            sources.extend(PARAMETER.captures_iter(&text).map(|it| format!("?{}", &it[1])));
        }
        // A client of some API has many paths that look like routes, and those are the deeper ones.
        let mut routes = Vec::from_iter(routes);
        routes.sort_by_key(|(path, _)| (!is_likely_mcp(path), path.matches('/').count()));
        routes.truncate(MOST_ROUTES);
        let mut sources = Vec::from_iter(sources.into_iter().filter(|it| !FRAMING.has(it)));
        sources.sort_by_key(|it| it.starts_with('?'));
        sources.truncate(MOST_SOURCES);
        Self { routes, sources }
    }

    /// Where it may speak MCP, the likeliest first.
    pub fn paths(&self) -> Vec<&str> {
        let mut seen = BTreeSet::new();
        let all = ["/mcp", "/sse", "/"].into_iter().chain(self.routes.iter().map(|it| &*it.0));
        all.filter(|it| !it.contains([':', '{', '<', '*']) && seen.insert(*it)).collect()
    }
}

fn is_likely_mcp(path: &str) -> bool {
    path.contains("mcp") || path.contains("sse")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn routes_and_what_is_read_of_a_request_are_found_in_both_languages() {
        let code = [
            "app.post('/rpc', (req) => use(req.headers['x-base'], req.query.file, req.headers['host']));\n\
             headers['x-sent'] = 1; if (url.pathname === \"/api/notes\") {}",
            "@app.custom_route(\"/run/{job}\", methods=[\"POST\"])\nrequest.headers.get(\"X-Team\")",
        ];
        let Surface { routes, sources } = Surface::of(code.into_iter().map(String::from));
        let routes: Vec<_> =
            routes.iter().map(|(path, method)| format!("{method} {path}")).collect();
        assert_eq!(routes, ["POST /rpc", "GET /api/notes", "POST /run/{job}"]);
        assert_eq!(sources, ["x-base", "x-team", "?file"]);
    }
}
