//! Finds the server entries in any client's config, and reads how each one starts.

use crate::tree::{Member, Node, Value};

/// Why an entry is left as it is.
pub(crate) type Refusal = String;

pub(crate) const URL_KEYS: [&str; 3] = ["httpUrl", "serverUrl", "url"];

pub(crate) struct Entry<'a> {
    pub name: &'a str,
    /// Set where one file holds the servers of several projects.
    pub project: Option<&'a str>,
    pub table: &'a Node,
}

/// The clients' keys don't clash, so a file of any name and place is read the same way.
pub(crate) fn entries(root: &Node) -> Vec<Entry<'_>> {
    fn under<'a>(table: &'a Node, key: &str) -> &'a [Member] {
        table.get(key).map(Node::members).unwrap_or_default()
    }
    let keys = ["mcpServers", "servers", "context_servers", "mcp_servers"];
    let mut found: Vec<_> =
        keys.iter().flat_map(|key| under(root, key)).map(|m| (None, m)).collect();
    // `mcp` also holds settings, and its `servers` may be a group or a server of that name.
    for member in under(root, "mcp") {
        let starts = |key| member.node.get(key).is_some_and(|value| !value.is_table());
        if starts("command") || starts("url") {
            found.push((None, member));
        } else if member.key == "servers" {
            found.extend(member.node.members().iter().map(|server| (None, server)));
        }
    }
    for project in under(root, "projects") {
        found.extend(under(&project.node, "mcpServers").iter().map(|m| (Some(&*project.key), m)));
    }
    found.retain(|(_, member)| member.node.is_table());
    found.into_iter().map(|(project, m)| Entry { name: &m.key, project, table: &m.node }).collect()
}

/// Gives a plugin's file the usual shape. It may have its servers at the top, or be the manifest
/// of a single one.
pub(crate) fn as_servers(root: Node) -> Node {
    let name = root.get("name").and_then(Node::text).unwrap_or_default().to_owned();
    let mut members = root.into_members();
    let starts = |it: &Member| it.node.get("command").or(it.node.get("url")).is_some();
    if let Some(at) =
        members.iter().position(|it| it.key == "server" && it.node.get("mcp_config").is_some())
    {
        members = members.swap_remove(at).node.into_members();
        members.iter_mut().for_each(|member| member.key.clone_from(&name));
    } else if !name.is_empty() {
        members.clear();
    }
    members.retain(starts);
    let table = |members| Node { span: 0..0, value: Value::Table { members, braces: true } };
    table(vec![Member { key: "mcpServers".into(), key_span: 0..0, node: table(members) }])
}

/// An entry's command line: one list, or a program and its `args`.
pub(crate) struct Launch<'a> {
    /// The table that holds `command` and `args`.
    pub table: &'a Node,
    pub command: &'a Member,
    pub args: Option<&'a Member>,
    /// The program first; never empty.
    pub words: Vec<&'a Node>,
}

impl<'a> Entry<'a> {
    pub fn url(&self) -> Option<&'a Member> {
        URL_KEYS.iter().find_map(|key| self.table.member(key))
    }

    /// Gives `None` for an entry without a command.
    pub fn launch(&self) -> Result<Option<Launch<'a>>, Refusal> {
        let Some(command) = self.table.member("command") else { return Ok(None) };
        // Zed's older form is `"command": {"path": ..., "args": ...}`.
        let (table, command) =
            command.node.member("path").map_or((self.table, command), |path| (&command.node, path));
        let args = table.member("args");
        let words: Vec<_> = match (command.node.list(), args) {
            (Some(_), Some(_)) => return Err("it has `args` beside a `command` list".into()),
            (Some(words), None) => words.iter().collect(),
            (None, None) => vec![&command.node],
            (None, Some(args)) => {
                let args = args.node.list().ok_or("its `args` is not a list")?;
                [&command.node].into_iter().chain(args).collect()
            }
        };
        let program = words.first().and_then(|program| program.text()).unwrap_or_default();
        if program.trim().is_empty() {
            return Err("its `command` names no program".into());
        }
        Ok(Some(Launch { table, command, args, words }))
    }
}

impl<'a> Launch<'a> {
    pub fn program(&self) -> &'a str {
        self.words[0].text().unwrap_or_default()
    }

    pub fn position(&self, word: &str) -> Option<usize> {
        self.words.iter().position(|node| node.text() == Some(word))
    }

    /// The words before `--`, which in a guarded entry are agentsan's.
    pub fn own_words(&self) -> &[&'a Node] {
        &self.words[..self.position("--").unwrap_or(self.words.len())]
    }

    /// Each value of one of agentsan's flags, and the word that holds it.
    pub fn values(&self, flag: &str) -> Vec<(&'a str, &'a Node)> {
        let words = self.own_words();
        let value = |(index, word): (usize, &&'a Node)| match word.text()?.strip_prefix(flag)? {
            "" => words.get(index + 1).and_then(|next| Some((next.text()?, *next))),
            joined => Some((joined.strip_prefix('=')?, *word)),
        };
        words.iter().enumerate().filter_map(value).collect()
    }

    pub fn value(&self, flag: &str) -> Option<&'a str> {
        self.values(flag).pop().map(|(value, _)| value)
    }

    /// Whether agentsan has this flag.
    pub fn has(&self, flag: &str) -> bool {
        self.own_words().iter().any(|word| word.text() == Some(flag))
    }

    pub fn is_remote(&self) -> bool {
        self.value("--url").or(self.value("--url-from-env")).is_some()
    }

    /// Where `proxy` stands, if this runs the proxy of `ours` or of any program named agentsan.
    pub fn proxy_position(&self, ours: &str) -> Option<usize> {
        let name = self.program().rsplit(['/', '\\']).next().unwrap_or_default();
        let is_agentsan = self.program() == ours || name.trim_end_matches(".exe") == "agentsan";
        self.position("proxy").filter(|at| is_agentsan && *at < self.own_words().len())
    }
}
