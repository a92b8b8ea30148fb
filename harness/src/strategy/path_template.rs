//! Paths such as `/items/{id}`, as botocore's models and OpenAPI documents spell them.

/// How many of its characters are fixed, if `path` has its form. `{name+}` takes all that is left.
pub fn fit(template: &str, path: &str) -> Option<usize> {
    let mut parts = path.trim_matches('/').split('/');
    let mut fixed = 0;
    for wanted in template.trim_matches('/').split('/') {
        let part = parts.next()?;
        let (start, end) = match (wanted.split_once('{'), wanted.rsplit_once('}')) {
            (Some((start, _)), Some((_, end))) if !part.is_empty() => (start, end),
            _ if part == wanted => (wanted, ""),
            _ => return None,
        };
        part.strip_prefix(start)?.strip_suffix(end)?;
        fixed += start.len() + end.len();
        if wanted.ends_with("+}") {
            return Some(fixed);
        }
    }
    parts.next().is_none().then_some(fixed)
}

/// With `*` for each parameter, as a route has it.
pub fn pattern(template: &str) -> String {
    template.split(['{', '}']).step_by(2).collect::<Vec<_>>().join("*")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_parameter_takes_one_part_unless_it_is_greedy_and_a_fixed_part_fits_better() {
        assert!(fit("/items/new", "/items/new") > fit("/items/{id}", "/items/new"));
        assert_eq!(fit("/items/{id}", "/items/1/notes"), None);
        assert_eq!(fit("/{box}", "/"), None);
        assert_eq!(fit("/{box}/{key+}", "/a/b/c"), Some(0));
        assert_eq!(pattern("/items/{id}.json"), "/items/*.json");
    }
}
