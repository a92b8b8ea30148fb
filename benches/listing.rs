//! How the time to pass a list of tools grows with its length, beside another pinned server.

#[cfg(unix)]
fn microseconds_per_tool(tools: usize, page: usize) -> f64 {
    use serde_json::json;

    let home = agentsan_fixtures::home::Home::new();
    let list = |name: &str| {
        let mut command = home.command(agentsan_fixtures::agentsan());
        let (mut proxy, mut server) = home.start_scripted(command.args(["proxy", "--name", name]));
        let tool = |number| {
            let path = json!({"type": "string", "description": "The path of the file to read"});
            json!({"name": format!("{name}_item_{number}"), "inputSchema": {"properties": {"path": path}},
                   "description": format!("Gives item {number}. Call {name}_item_0 first.")})
        };
        let pages = (0..tools).step_by(page).map(|start| {
            let cursor = (start + page < tools).then(|| start.to_string());
            let listed = Vec::from_iter((start..start + page).map(tool));
            format!(
                "{}\n",
                agentsan_fixtures::home::result(1, json!({"tools": listed, "nextCursor": cursor}))
            )
        });
        let pages: Vec<String> = pages.collect();
        let start = std::time::Instant::now();
        for page in pages {
            server.write(&page);
            assert_eq!(proxy.client.line(), page);
        }
        let elapsed = start.elapsed();
        proxy.client.close();
        elapsed.as_secs_f64() * 1e6 / tools as f64
    };
    list("other");
    list("this")
}

fn main() {
    #[cfg(unix)]
    for tools in [600, 6_000, 10_000] {
        let [whole, paged] = [tools, 100].map(|page| microseconds_per_tool(tools, page));
        println!("{tools} tools: {whole:.0} µs each in one page, {paged:.0} µs in pages of 100");
    }
}
