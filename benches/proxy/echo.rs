//! The twin of `echo.cjs` that starts and answers in next to no time, and the tools of both.

use std::io::{BufRead, Write};

use serde_json::{Value, json};

/// A call with `mebibytes` gets a reply of that size.
pub fn serve(tools_file: &str) {
    let mut stdout = std::io::stdout().lock();
    for line in std::io::stdin().lock().lines() {
        let request: Value = serde_json::from_str(&line.unwrap()).unwrap();
        let (id, arguments) = (&request["id"], &request["params"]["arguments"]);
        let text = |text: String| format!(r#"{{"content":[{{"type":"text","text":{text}}}]}}"#);
        let result = match (request["method"].as_str(), arguments["mebibytes"].as_u64()) {
            _ if id.is_null() => continue,
            (Some("tools/list"), _) => {
                format!(r#"{{"tools":{}}}"#, std::fs::read_to_string(tools_file).unwrap())
            }
            (Some("tools/call"), Some(size)) => text(format!(
                "\"{}\"",
                r"let key = f(x);  // a note here\n".repeat(31_775 * size as usize)
            )),
            (Some("tools/call"), None) => text(Value::from(arguments.to_string()).to_string()),
            _ => "{}".into(),
        };
        let reply = format!("{{\"jsonrpc\":\"2.0\",\"id\":{id},\"result\":{result}}}\n");
        stdout.write_all(reply.as_bytes()).unwrap();
    }
}

/// `echo`, and then tools of about 5.5 KB each, the size of those in the largest real lists.
pub fn tools(count: usize) -> Value {
    let echo = json!({
        "name": "echo",
        "description": "Echoes its arguments.",
        "inputSchema": {"type": "object", "required": ["path", "url"], "properties": {
            "path": {"type": "string", "description": "Path of a local file"},
            "url": {"type": "string", "description": "URL to fetch"},
            "mebibytes": {"type": "integer"},
        }},
    });
    let filler = |tool| {
        let field = |field| {
            let description = format!(
                "Field {field} of record {tool}. When it is left out, the stored value stays as it is."
            );
            (format!("field{field}"), json!({"type": "string", "description": description}))
        };
        json!({
            "name": format!("update_record_{tool}"),
            "description": format!("Updates a record of kind {tool}, and gives the new record."),
            "inputSchema": {"type": "object", "properties": Value::from_iter((0..40).map(field))},
        })
    };
    std::iter::once(echo).chain((1..count).map(filler)).collect()
}
