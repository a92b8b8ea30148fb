//! Which arguments are SQL, or go into it.

use agentsan_evidence::Source;

use crate::mapping::description::Stance;
use crate::mapping::field::{Field, ToolFacts};
use crate::role::Role;
use agentsan_evidence::words::Words;

const ENGINES: &str = "sql, sqlite, postgres, postgresql, mysql, mariadb, mssql, clickhouse, \
    duckdb, bigquery, snowflake, redshift, oracle, trino, athena";

pub(super) fn binds(role: Role, field: &Field) -> bool {
    let about = &field.tool.about;
    match role {
        Role::SqlName | Role::SqlFragment | Role::SqlStatement => true,
        Role::Identifier => {
            about.suggests(ENGINES) || about.suggests("database, db, table, row, rows")
        }
        // A value to look up. Beside a whole statement, values are bound and never spliced in.
        Role::Text => {
            // Any service's filters have values, and its description may mention an engine.
            let is_spliced = match (field.parent.is_empty(), field.is_wary()) {
                (true, _) => about.suggests(ENGINES) || about.suggests("database"),
                (false, true) => field.tool.name.says(ENGINES),
                (false, false) => about.suggests(ENGINES),
            };
            field.is(Words("value name email status category"))
                && is_spliced
                && !field.tool.arguments.says("sql, query, statement")
        }
        _ => false,
    }
}

pub(super) fn recognize(field: &Field) -> Option<(Role, Source)> {
    if field.is(Words("sql ddl")) {
        return Some((Role::SqlStatement, Source::Name));
    }
    let is_about_sql = || field.tool.about.suggests(ENGINES) || field.description.suggests(ENGINES);
    if field.is(Words("query statement stmt")) {
        let is_sql = field.name_has(Words("sql"))
            || field.description.suggests(ENGINES)
            || field.tool.about.suggests(ENGINES) && !field.tool.name.says("search, docs");
        return is_sql.then_some((Role::SqlStatement, Source::Description));
    }
    const OBJECTS: Words = Words("table column schema database db view index catalog");
    let is_name = field.is(OBJECTS) || field.is(Words("name")) && field.is_qualified_by(OBJECTS);
    let is_about_tables = || {
        is_about_sql()
            || field.is_just(Words("database"))
            || field.tool.about.suggests("table, tables")
                && field.tool.about.suggests("database, schema")
    };
    if is_name && !field.description.objects("path, file, json") && is_about_tables() {
        return Some((Role::SqlName, Source::Name));
    }
    let is_clause = field.is(Words("where clause condition having orderby"))
        || field.is(Words("by")) && field.is_qualified_by(Words("order group"));
    (is_clause && is_about_sql()).then_some((Role::SqlFragment, Source::Name))
}

/// Whether the tool's name or description says that it only reads.
pub(crate) fn promises_read_only(tool: &ToolFacts, description: &str) -> bool {
    // "Read-only by default" is no promise: the user may have switched it off.
    const HEDGES: &str = "by default, unless, not read only, if read only, when read only, \
        insert update, write access, read write, read and write";
    const WRITES: &str = "write, insert, update, delete, create, alter, drop, modify, ddl, dml";
    let says_so = if tool.stance == Stance::Wary {
        // No word can come between the halves of one. Apart, they occur in many a long
        // description of a tool that runs anything.
        let lower = description.to_lowercase();
        let is_one_word =
            ["read-only", "readonly", "read_only"].iter().any(|it| lower.contains(it));
        let is_apart =
            tool.about.suggests("read only, only select") && !tool.name.says("execute, exec, run");
        let is_one_sentence = lower
            .split(". ")
            .any(|it| it.split_once("only ").is_some_and(|(_, rest)| rest.contains("select")));
        (is_one_word || is_apart || is_one_sentence) && !tool.name.says(WRITES)
    } else {
        tool.about.suggests("read only, readonly, only select, select query, select queries")
    };
    tool.name.says("read, select, readonly") && !tool.name.says("write")
        || says_so && !tool.about.objects(HEDGES)
}
