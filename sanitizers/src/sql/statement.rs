//! Tells statements that change something from those that only read.

use super::tokens::{Dialect, Token, tokens_in};
use crate::words::Words;

const WRITING_VERBS: Words = Words(
    "insert update delete merge replace upsert create alter drop truncate rename grant revoke \
     attach detach vacuum reindex cluster refresh load import install do call exec execute lock \
     comment optimize kill shutdown system flush reassign notify checkpoint",
);
const WRITING_FUNCTIONS: Words = Words(
    "setval nextval set_config lo_import lo_export lo_unlink lo_create lo_put lo_from_bytea \
     pg_terminate_backend pg_cancel_backend pg_reload_conf pg_file_write pg_rotate_logfile \
     pg_switch_wal pg_promote pg_stat_reset pg_drop_replication_slot dblink_exec load_extension \
     writefile xp_cmdshell sys_exec",
);
/// SQLite pragmas that take an argument and only report.
const REPORTING_PRAGMAS: Words = Words(
    "table_info table_xinfo table_list index_list index_info index_xinfo foreign_key_list \
     foreign_key_check integrity_check quick_check",
);

/// The first word that makes `sql` write, in any dialect in which its quotes all close.
pub fn first_write(sql: &str) -> Option<&str> {
    let read = |dialect| -> Vec<Token> {
        tokens_in(sql, dialect).filter(|token| !matches!(token, Token::Comment(_))).collect()
    };
    let is_whole = |tokens: &[Token]| !matches!(tokens.last(), Some(Token::Unclosed(_)));
    let standard = read(Dialect::Standard);
    let may_differ = sql.contains(['\\', '#']) || sql.matches("/*").count() > 1;
    let has_dollar_quotes =
        standard.iter().any(|token| matches!(token, Token::Quoted(text) if text.starts_with('$')));
    if !may_differ || has_dollar_quotes {
        return write_in(&standard);
    }
    let mysql = read(Dialect::MySql);
    match (is_whole(&standard), is_whole(&mysql)) {
        (true, false) => write_in(&standard),
        (false, true) => write_in(&mysql),
        _ => write_in(&standard).or_else(|| write_in(&mysql)),
    }
}

fn write_in<'a>(tokens: &[Token<'a>]) -> Option<&'a str> {
    tokens.split(|token| *token == Token::Symbol(';')).find_map(write_in_statement)
}

fn write_in_statement<'a>(mut tokens: &[Token<'a>]) -> Option<&'a str> {
    let has = |tokens: &[Token], word| tokens.iter().any(|token| token.is_word(word));
    if tokens.first()?.is_word("explain") {
        // Only `EXPLAIN ANALYZE` runs the statement.
        if !has(tokens, "analyze") && !has(tokens, "analyse") {
            return None;
        }
        let is_verb = |token: &Token| matches!(token, Token::Word(word) if WRITING_VERBS.has(word) || Words("select with").has(word));
        tokens = &tokens[tokens.iter().position(is_verb)?..];
    }
    let verb = tokens.iter().find_map(|token| match token {
        Token::Word(word) => Some(*word),
        _ => None,
    })?;
    let is = |word: &str| verb.eq_ignore_ascii_case(word);
    let writes = if is("pragma") {
        tokens.iter().any(|token| matches!(token, Token::Symbol('=' | '(')))
            && !REPORTING_PRAGMAS.iter().any(|pragma| has(tokens, pragma))
    } else if is("copy") {
        !has(tokens, "stdout")
    } else if is("set") || is("begin") || is("start") || is("reset") {
        let lifts = |token: &Token| matches!(token, Token::Word(w) if w.to_lowercase().contains("read_only"));
        has(tokens, "write")
            || has(tokens, "role")
            || has(tokens, "global")
            || tokens.iter().any(lifts)
    } else {
        WRITING_VERBS.has(verb)
    };
    if writes {
        return Some(verb);
    }
    if is("show") {
        return None;
    }
    (1..tokens.len()).find_map(|index| inner_write(&tokens[index - 1], &tokens[index..]))
}

/// A write inside a query: a data-changing `WITH`, `SELECT … INTO`, or a function with effects.
fn inner_write<'a>(before: &Token, rest: &[Token<'a>]) -> Option<&'a str> {
    match *rest {
        [Token::Word(name) | Token::Quoted(name), Token::Symbol('('), ..] => {
            WRITING_FUNCTIONS.has(name.trim_matches('"')).then_some(name)
        }
        [Token::Word(word), next, ref later @ ..] => {
            let is = |wanted: &str| word.eq_ignore_ascii_case(wanted);
            let opens = matches!(before, Token::Symbol('(' | ')'));
            let writes = is("into") && next != Token::Symbol('@') && *before != Token::Symbol('.')
                || is("delete") && next.is_word("from") && opens
                || is("update") && opens && later.iter().take(6).any(|token| token.is_word("set"))
                || (is("drop") || is("truncate") || is("alter")) && next.is_word("table");
            writes.then_some(word)
        }
        _ => None,
    }
}
