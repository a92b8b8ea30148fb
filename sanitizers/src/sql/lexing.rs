//! sqlparser's tokens, for text that may be only part of a statement.

use sqlparser::dialect::{Dialect, GenericDialect};
use sqlparser::parser::Parser;
use sqlparser::tokenizer::{Token, Tokenizer, Whitespace};

use agentsan_evidence::words::Words;

/// Tokens take far more memory than their text.
pub(super) const MOST_BYTES: usize = 128 << 10;

pub(super) struct Lexed {
    /// Without spaces.
    pub tokens: Vec<Token>,
    /// Otherwise a quote or a comment stays open, and the tokens end before it.
    pub is_whole: bool,
}

pub(super) fn lex(sql: &str, dialect: &dyn Dialect) -> Lexed {
    let mut spanned = Vec::new();
    let start = &sql[..sql.floor_char_boundary(MOST_BYTES)];
    let is_whole =
        Tokenizer::new(dialect, start).tokenize_with_location_into_buf(&mut spanned).is_ok();
    let tokens = spanned.into_iter().map(|spanned| spanned.token);
    let tokens = tokens.filter(|token| !matches!(token, Token::Whitespace(_)) || is_comment(token));
    Lexed { tokens: tokens.collect(), is_whole }
}

pub(super) fn tokens(sql: &str) -> Vec<Token> {
    lex(sql, &GenericDialect).tokens
}

pub(super) fn is_comment(token: &Token) -> bool {
    use Whitespace::{MultiLineComment, SingleLineComment};
    matches!(token, Token::Whitespace(SingleLineComment { .. } | MultiLineComment(_)))
}

/// A keyword or a name, if it has no quotes.
pub(super) fn bare_word(token: &Token) -> Option<&str> {
    match token {
        Token::Word(word) if word.quote_style.is_none() => Some(&word.value),
        _ => None,
    }
}

pub(super) fn is_word(token: &Token, words: &'static str) -> bool {
    bare_word(token).is_some_and(|word| Words(words).has(word))
}

/// A verb of SQL or Cypher, and something after it.
pub(crate) fn starts_like_statement(text: &str) -> bool {
    const VERBS: Words = Words(
        "select with insert update delete create alter drop explain pragma show describe truncate \
         replace merge match call copy grant use set",
    );
    let mut words = text.split_ascii_whitespace();
    words.next().is_some_and(|verb| VERBS.has(verb)) && words.next().is_some()
}

/// Prose can start with such a verb too.
pub(crate) fn is_whole_statement(text: &str) -> bool {
    starts_like_statement(text)
        && text.len() <= MOST_BYTES
        && Parser::parse_sql(&GenericDialect, text).is_ok()
}
