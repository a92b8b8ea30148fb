//! The reply that a botocore service model gives for a request, in the service's protocol.

use agentsan_evidence::words::of_name;
use agentsan_evidence::world::RouteAnswer;
use serde_json::{Map, Value, json};

use super::path_template::{fit, pattern};
use super::reply_shape::{Shape, good_choice, is_withheld};
use crate::api_models::Service;

const MOST_DEPTH: usize = 6;
const MOST_SHAPES: usize = 2000;
/// A reply is made less deep until it is this short, since an input holds several.
const MOST_BYTES: usize = 8 << 10;
const MOST_TEXT_BYTES: u64 = 256;
const LONGEST_ID: u64 = 64;
/// What a stored secret usually holds.
const LOGIN: &str = r#"{"username":"sample","password":"sample"}"#;

/// `route` is as `route_of` spells it, and `request` is all that was sent.
pub fn reply(service: &Service, route: &str, request: &str) -> Option<RouteAnswer> {
    let model = &service.model;
    let (name, answer) = by_name(model, request).or_else(|| by_path(model, route, request))?;
    let output = &model["operations"][name]["output"];
    let protocol = model["metadata"]["protocol"].as_str()?;
    // A service may have several protocols, and the request shows which is used.
    let is_query = answer.request_has.as_ref().is_some_and(|it| it.starts_with("Action="));
    let is_xml = is_query || protocol == "rest-xml";
    let tokens = &service.paginators["pagination"][name]["output_token"];
    let tokens = tokens.as_array().map_or(std::slice::from_ref(tokens), |all| all);
    let tokens = tokens.iter().filter_map(|it| it.as_str()?.split(' ').next()?.rsplit('.').next());
    let mut walk = Walk {
        shapes: &model["shapes"],
        is_xml,
        uses_wire_names: protocol != "json",
        page_tokens: tokens.collect(),
        inside: Vec::new(),
        count: 0,
    };
    let whole = walk.shape_of(output);
    let payload = whole["payload"].as_str().map_or(output, |name| &whole["members"][name]);
    let mut bodies = (1..=MOST_DEPTH).rev().map(|depth| {
        walk.count = 0;
        match (
            walk.value("", payload, depth).unwrap_or(json!({})),
            output["resultWrapper"].as_str(),
        ) {
            (text @ Value::String(_), _) => text,
            (fields, Some(wrapper)) if is_xml => document(name, &json!({wrapper: fields})),
            (fields, _) if is_xml => document(name, &fields),
            (fields, _) => fields,
        }
    });
    let body = bodies.find(|it| it.to_string().len() <= MOST_BYTES)?;
    Some(RouteAnswer { is_text: body.is_string(), body, ..answer })
}

/// In the `json` and `query` protocols, all operations have one path.
fn by_name<'a>(model: &'a Value, request: &str) -> Option<(&'a str, RouteAnswer)> {
    let text = |key: &str| model["metadata"][key].as_str().unwrap_or_default();
    let (prefix, version) = (text("targetPrefix"), text("apiVersion"));
    model["operations"].as_object()?.keys().find_map(|name| {
        let signs = [format!(" {prefix}.{name}\r\n"), format!("Action={name}&Version={version}")];
        let request_has = Some(signs.into_iter().find(|it| request.contains(it))?);
        Some((&**name, RouteAnswer { request_has, ..RouteAnswer::new("POST *", Value::Null) }))
    })
}

fn by_path<'a>(model: &'a Value, route: &str, request: &str) -> Option<(&'a str, RouteAnswer)> {
    let metadata = &model["metadata"];
    let prefix = metadata["endpointPrefix"].as_str()?;
    // A signature names the service at any endpoint.
    let scope = format!("/{}/aws4_request", metadata["signingName"].as_str().unwrap_or(prefix));
    if !metadata["protocol"].as_str()?.starts_with("rest-") || !request.contains(&scope) {
        return None;
    }
    let (method, place) = route.split_once(' ')?;
    let (host, path) = place.split_at(place.find('/')?);
    let query = request.split(' ').nth(1)?.split_once('?').map_or("", |(_, query)| query);
    let operations = model["operations"].as_object()?.iter();
    let fitting =
        operations.filter(|(_, it)| it["http"]["method"] == method).filter_map(|(name, it)| {
            let uri = it["http"]["requestUri"].as_str()?;
            let (mut template, wanted) = uri.split_once('?').unwrap_or((uri, ""));
            // The first parameter may have moved into the host, as a bucket's name does.
            if template.starts_with("/{") && host.contains(&format!(".{prefix}.")) {
                template = template.split_once('}')?.1;
            }
            let mut parameters = wanted.split('&').filter(|it| !it.is_empty());
            let is_asked = parameters.all(|wanted| query.split('&').any(|it| it == wanted));
            Some((
                (fit(template, path).filter(|_| is_asked)?, wanted.len()),
                name,
                template,
                wanted,
            ))
        });
    let (_, name, template, wanted) = fitting.max_by_key(|it| it.0)?;
    let path = if template.is_empty() { "/".into() } else { pattern(template) };
    let request_has = Some(if wanted.is_empty() { scope } else { format!("?{wanted}") });
    Some((
        name,
        RouteAnswer { request_has, ..RouteAnswer::new(format!("{method} *{path}"), Value::Null) },
    ))
}

struct Walk<'a> {
    shapes: &'a Value,
    is_xml: bool,
    uses_wire_names: bool,
    page_tokens: Vec<&'a str>,
    inside: Vec<&'a Value>,
    count: usize,
}

impl<'a> Walk<'a> {
    fn shape_of(&self, member: &Value) -> &'a Value {
        &self.shapes[member["shape"].as_str().unwrap_or_default()]
    }

    /// `None` for a shape that holds itself, or where there is no more room.
    fn value(&mut self, key: &str, member: &'a Value, depth: usize) -> Option<Value> {
        let shape = self.shape_of(member);
        self.count += 1;
        if self.count > MOST_SHAPES || self.inside.iter().any(|it| std::ptr::eq(*it, shape)) {
            return None;
        }
        Some(match shape["type"].as_str()? {
            "string" => text(key, shape),
            "boolean" => (!is_withheld(key)).into(),
            "timestamp" => "2024-01-15T10:30:00Z".into(),
            "blob" => "c2FtcGxl".into(),
            "structure" | "list" | "map" => {
                let depth = depth.checked_sub(1)?;
                self.inside.push(shape);
                let value = self.container(key, member, depth);
                self.inside.pop();
                value
            }
            _ => shape["min"].as_u64().unwrap_or(1).max(1).into(),
        })
    }

    /// For XML, a key is an element's name, and a list repeats that element.
    fn container(&mut self, key: &str, member: &'a Value, depth: usize) -> Value {
        let shape = self.shape_of(member);
        let is_flat = member["flattened"] == true || shape["flattened"] == true;
        let name = |part: &'a str| shape[part]["locationName"].as_str().unwrap_or(part);
        let one = key.trim_end_matches('s');
        match shape["type"].as_str() {
            Some("list") => {
                let items = Value::from_iter(self.value(one, &shape["member"], depth));
                if self.is_xml && !is_flat { json!({name("member"): items}) } else { items }
            }
            Some("map") => {
                let key = text("", self.shape_of(&shape["key"]));
                match (self.value(one, &shape["value"], depth), self.is_xml) {
                    (Some(value), true) => {
                        let entry = json!({name("key"): key, name("value"): value});
                        if is_flat { entry } else { json!({"entry": entry}) }
                    }
                    (Some(value), false) => json!({key.as_str().unwrap_or("sample"): value}),
                    (None, _) => json!({}),
                }
            }
            _ => self.fields(shape, depth).into(),
        }
    }

    fn fields(&mut self, shape: &'a Value, depth: usize) -> Map<String, Value> {
        let most = if shape["union"] == true { 1 } else { usize::MAX };
        let members = shape["members"].as_object().into_iter().flatten().take(most);
        let in_body = members.filter(|(_, member)| member.get("location").is_none());
        let fields = in_body.filter_map(|(key, member)| {
            let own = self.shape_of(member);
            let value = match own["type"].as_str()? {
                _ if self.page_tokens.contains(&&**key) => return None,
                "list" if is_withheld(key) => json!([]),
                kind if kind != "boolean" && is_withheld(key) => return None,
                _ => self.value(key, member, depth)?,
            };
            let item = own["member"]["locationName"].as_str().filter(|_| own["flattened"] == true);
            let name = item.or(member["locationName"].as_str()).filter(|_| self.uses_wire_names);
            Some((name.unwrap_or(key).to_owned(), value))
        });
        fields.collect()
    }
}

fn text(key: &str, shape: &Value) -> Value {
    if let Some(choice) = good_choice(&shape["enum"]) {
        return choice.clone();
    }
    let words = of_name(key);
    let sample = match words.last().map(String::as_str) {
        Some("arn") => "arn:aws:sample:us-east-1:123456789012:sample".into(),
        // A database's client then finds the one that the sandbox starts.
        Some("endpoint" | "address" | "host") => "localhost".into(),
        Some("string") if shape["sensitive"] == true => LOGIN.into(),
        _ => Shape::Text.sample(key, &[]),
    };
    // It may be sent back, and then its length is checked. A real id is as long as a short limit.
    let is_id = words.last().is_some_and(|it| it == "id");
    let full = shape["max"].as_u64().filter(|most| is_id && *most <= LONGEST_ID);
    let least = full.or(shape["min"].as_u64()).unwrap_or(0).min(MOST_TEXT_BYTES) as usize;
    format!("{:0<least$}", sample.as_str().unwrap_or_default()).into()
}

fn document(operation: &str, fields: &Value) -> Value {
    format!(r#"<?xml version="1.0"?>{}"#, element(&format!("{operation}Response"), fields)).into()
}

fn element(name: &str, value: &Value) -> String {
    let content = match value {
        Value::Array(items) => return items.iter().map(|it| element(name, it)).collect(),
        // A name with a prefix is an attribute's, and would need its namespace.
        Value::Object(fields) => fields
            .iter()
            .filter(|it| !it.0.contains(':'))
            .map(|(name, it)| element(name, it))
            .collect(),
        Value::String(text) => text.replace('&', "&amp;").replace('<', "&lt;"),
        other => other.to_string(),
    };
    format!("<{name}>{content}</{name}>")
}

#[cfg(test)]
mod tests {
    use super::*;

    fn body(protocol: &str, route: &str, request: &str) -> Option<Value> {
        let model = json!({
            "metadata": {"protocol": protocol, "endpointPrefix": "shop", "targetPrefix": "Shop", "apiVersion": "1"},
            "operations": {"List": {
                "http": {"method": "GET", "requestUri": "/{Shelf}/items"},
                "output": {"shape": "Page", "resultWrapper": "ListResult"},
            }},
            "shapes": {
                "Page": {"type": "structure", "members": {
                    "Names": {"shape": "Names", "locationName": "names"},
                    "Marker": {"shape": "Text"},
                    "Parent": {"shape": "Page"},
                }},
                "Names": {"type": "list", "member": {"shape": "Text"}},
                "Text": {"type": "string", "min": 8},
            },
        });
        let paginators = json!({"pagination": {"List": {"output_token": "Marker"}}});
        reply(&Service { model, paginators }, route, request).map(|it| it.body)
    }

    #[test]
    fn each_protocol_gets_one_page_in_its_own_form() {
        let named = "POST / HTTP/1.1\r\nX-Amz-Target: Shop.List\r\n";
        assert_eq!(body("json", "POST a/", named), Some(json!({"Names": ["sample00"]})));
        assert_eq!(body("json", "POST a/", &named.replace("List", "ListMore")), None);
        let signed = "GET /7/items HTTP/1.1\r\nAuthorization: a/shop/aws4_request\r\n";
        assert_eq!(
            body("rest-json", "GET a/7/items", signed),
            Some(json!({"names": ["sample00"]}))
        );
        let xml = r#"<?xml version="1.0"?><ListResponse><ListResult><names><member>sample00</member></names></ListResult></ListResponse>"#;
        assert_eq!(body("query", "POST a/", "Action=List&Version=1"), Some(xml.into()));
    }
}
