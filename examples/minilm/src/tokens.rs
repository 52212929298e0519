//! BERT's WordPiece tokens, for ASCII text. The `tokenizers` crate has the rules for all of Unicode.

use std::collections::HashMap;

use anyhow::{Context, Result, ensure};

pub struct Vocabulary(HashMap<String, u32>);

impl Vocabulary {
    /// Each line is a piece of a word, and its number is the piece's token.
    pub fn new(lines: &str) -> Self {
        Self(lines.lines().map(String::from).zip(0..).collect())
    }

    pub fn tokens(&self, sentence: &str) -> Result<Vec<u32>> {
        ensure!(sentence.is_ascii(), "{sentence:?} is not ASCII");
        let set_apart = |letter: char| match letter.is_ascii_punctuation() {
            true => format!(" {letter} "),
            false => letter.to_ascii_lowercase().into(),
        };
        let words = String::from_iter(sentence.chars().map(set_apart));
        let mut tokens = Vec::new();
        for word in ["[CLS]"]
            .into_iter()
            .chain(words.split_whitespace())
            .chain(["[SEP]"])
        {
            let (mut rest, mut mark) = (word, "");
            while !rest.is_empty() {
                let piece = |end| Some((end, self.0.get(&format!("{mark}{}", &rest[..end]))?));
                let longest = (1..=rest.len()).rev().find_map(piece);
                let (end, &token) = longest.with_context(|| format!("no token spells {word:?}"))?;
                tokens.push(token);
                (rest, mark) = (&rest[end..], "##");
            }
        }
        Ok(tokens)
    }
}
