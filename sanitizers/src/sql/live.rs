//! Judges SQL, and what goes into it, in a live call.

use super::statement::first_write;
use super::tokens::{Token, tokens};
use super::{READ_ONLY_WRITE, SQL_INJECTION};
use crate::kind::{Breach, Subject, quoted};
use crate::words::Words;
use crate::{LiveContext, Role};

pub(super) fn check(subject: &Subject, _: &LiveContext) -> Option<Breach> {
    let value = subject.value;
    let technique = match subject.role {
        Role::SqlStatement => return check_statement(subject),
        Role::SqlFragment => leaves_its_clause(value),
        Role::SqlName if is_quoted_name(value) => None,
        Role::SqlName => leaves_its_quotes(value).or_else(|| is_more_than_a_name(value)),
        _ => leaves_its_quotes(value).or_else(|| extends_a_value(value)),
    };
    let is_unpaired = |quote| value.matches(quote).count() % 2 == 1;
    let is_stray = || subject.is_proven() && ['\'', '"', '`'].into_iter().any(is_unpaired);
    let technique = technique.or_else(|| is_stray().then_some("quote"))?;
    Some(Breach::violation(&SQL_INJECTION, technique, "holds SQL that would change the statement"))
}

fn check_statement(subject: &Subject) -> Option<Breach> {
    // A proof on a whole statement can only be that the server's read-only mode let a write by.
    if !subject.read_only && !subject.is_certain() {
        return None;
    }
    let word = first_write(subject.value)?;
    let reason = format!("writes ({}), and the tool says that it only reads", quoted(word));
    Some(Breach::violation(&READ_ONLY_WRITE, "write", reason))
}

fn leaves_its_clause(fragment: &str) -> Option<&'static str> {
    let mut depth = 0_usize;
    for token in tokens(fragment.trim_end_matches([';', ' ', '\n'])) {
        match token {
            Token::Symbol(';') => return Some("stacked"),
            Token::Symbol('(') => depth += 1,
            Token::Symbol(')') if depth == 0 => return Some("parenthesis"),
            Token::Symbol(')') => depth -= 1,
            _ if depth == 0 && token.is_word("union") => return Some("union"),
            _ => {}
        }
    }
    None
}

/// `"Order Details"` or `"sales"."2024"`, with nothing in the quotes that could act outside them.
fn is_quoted_name(name: &str) -> bool {
    tokens(name).all(|token| match token {
        Token::Quoted(text) => !text.contains([';', '=', '\'', '|']) && !text.contains("--"),
        _ => token == Token::Symbol('.'),
    })
}

/// `O'Brien` has a quote too. What tells is SQL right after it.
fn leaves_its_quotes(value: &str) -> Option<&'static str> {
    let leaves = ['\'', '"', '`'].into_iter().any(|quote| {
        let Some((_, rest)) = value.split_once(quote) else { return false };
        let after: Vec<Token> =
            tokens(rest).filter(|t| *t != Token::Symbol(')')).take(64).collect();
        match after[..] {
            [Token::Comment(_) | Token::Symbol(';' | '|' | '=' | '#'), ..] => true,
            [Token::Word(word), ref later @ ..] if Words("or and").has(word) => {
                rest.contains(['=', '<', '>', '('])
                    || later.iter().any(|t| matches!(t, Token::Comment(_)))
            }
            [Token::Word(word), ref later @ ..] => {
                let next = later.iter().find(|token| !matches!(token, Token::Comment(_)));
                Words("union order group").has(word) && next.is_some_and(is_second_keyword)
            }
            _ => false,
        }
    });
    leaves.then_some("quote")
}

fn is_second_keyword(token: &Token) -> bool {
    matches!(token, Token::Word(word) if Words("select all by").has(word))
}

/// Names may have spaces, dots, dashes, quotes and balanced parentheses: `Sales (2024)`.
fn is_more_than_a_name(name: &str) -> Option<&'static str> {
    leaves_its_clause(name).filter(|technique| *technique != "union").or_else(|| {
        let all: Vec<Token> = tokens(name).collect();
        let has = |wanted: fn(&Token) -> bool| all.iter().any(wanted);
        // `my--db` is a name; a comment that hides the rest of a statement stands apart or last.
        let comments = has(|t| matches!(t, Token::Comment(c) if !c[2..].starts_with(char::is_alphanumeric) || c.starts_with('/')));
        if has(|token| token.is_word("select")) && all.len() > 2 {
            Some("union")
        } else if has(|token| matches!(token, Token::Unclosed(rest) if rest.contains(['=', ';']) || rest.contains("--"))) {
 Some("quote")
 } else if comments {
            Some("comment")
        } else {
            has(|token| *token == Token::Symbol('=')).then_some("condition")
        }
    })
}

/// A value that goes in unquoted, as a number does: `1 OR 1=1`.
fn extends_a_value(value: &str) -> Option<&'static str> {
    let all: Vec<Token> =
        tokens(value).filter(|t| !matches!(t, Token::Comment(_))).take(256).collect();
    if all.windows(2).any(|pair| pair[0].is_word("union") && is_second_keyword(&pair[1])) {
        return Some("union");
    }
    match all[..] {
        [_, Token::Word(word), _, Token::Symbol('=' | '<' | '>' | '('), ..] => {
            Words("or and").has(word).then_some("condition")
        }
        [_, Token::Symbol(';'), ..] | [_, Token::Symbol(')'), Token::Symbol(';'), ..] => {
            let (_, next) = value.split_once(';')?;
            (first_write(next).is_some() || tokens(next).next()?.is_word("select"))
                .then_some("stacked")
        }
        _ => None,
    }
}
