//! The templates of exported text, and the filters that keep a user's text from becoming code.

use std::error::Error;
use std::fmt::Write;
use std::path::PathBuf;

use minijinja::syntax::SyntaxConfig;
use minijinja::value::Serde;
use minijinja::{AutoEscape, Environment, UndefinedBehavior};
use serde_json::Value as Json;
use trafspec_ir::source::Problem;

use crate::export::{ixexplorer, otg, trex, xena};

pub struct Templates {
    environment: Environment<'static>,
    folder: Option<PathBuf>,
}

fn built_in() -> impl Iterator<Item = &'static (&'static str, &'static str)> {
    [ixexplorer::TEMPLATES, otg::TEMPLATES, trex::TEMPLATES, xena::TEMPLATES].into_iter().flatten()
}

impl Templates {
    /// A file in `folder` replaces the built-in template of its name, such as `trex/profile.py`.
    pub fn new(folder: Option<PathBuf>) -> Result<Self, Problem> {
        if let Some(folder) = folder.as_ref().filter(|folder| !built_in().any(|(name, _)| folder.join(name).is_file()))
        {
            let names: Vec<&str> = built_in().map(|&(name, _)| name).collect();
            return Err(Problem::error(format!("{} holds no template", folder.display()))
                .help(format!("it may hold any of: {}", names.join(", "))));
        }
        let mut environment = Environment::new();
        let syntax = SyntaxConfig::builder().trim_blocks(true).lstrip_blocks(true).keep_trailing_newline(true).build();
        environment.set_syntax(syntax.map_err(|error| Problem::error(error.to_string()))?);
        environment.set_undefined_behavior(UndefinedBehavior::Strict);
        environment.set_auto_escape_callback(|_| AutoEscape::None);
        environment.add_filter("tcl", tcl);
        environment.add_filter("python", python);
        environment
            .add_filter("json", |value: minijinja::Value| serde_json::to_string_pretty(&value).unwrap_or_default());
        environment.add_filter("plain", plain);
        let replaced = folder.clone().map(minijinja::path_loader);
        environment.set_loader(move |name| {
            let own = replaced.as_ref().map(|load| load(name)).transpose()?.flatten();
            Ok(own.or_else(|| built_in().find(|(known, _)| *known == name).map(|(_, text)| (*text).to_owned().into())))
        });
        Ok(Self { environment, folder })
    }

    /// Where the user's own templates may lie: under each built-in name, and each name that has been included so far.
    pub fn files(&self) -> Vec<PathBuf> {
        let Some(folder) = &self.folder else { return Vec::new() };
        let loaded = self.environment.templates().map(|(name, _)| folder.join(name));
        built_in().map(|(name, _)| folder.join(name)).chain(loaded).collect()
    }

    pub(super) fn render(&self, name: &str, context: &Json) -> Result<String, Problem> {
        self.environment.get_template(name).and_then(|template| template.render(Serde(context))).map_err(|error| {
            let causes = std::iter::successors(Some(&error as &dyn Error), |&error| error.source());
            let causes: Vec<String> = causes.map(ToString::to_string).collect();
            Problem::error(format!("the template `{name}` failed: {}", causes.join(": "))).help(
                "mend it, copy it again from this release's built-in one, or remove it from the `--template` folder",
            )
        })
    }
}

/// One Tcl word in ASCII that substitutes nothing, and that is safe inside braces too.
pub(crate) fn tcl(text: &str) -> String {
    let mut word = String::from('"');
    for unit in text.encode_utf16() {
        match u8::try_from(unit).map(char::from) {
            Ok(letter @ ('"' | '\\' | '$' | '[' | ']' | '{' | '}')) => word.extend(['\\', letter]),
            Ok(letter @ ' '..='~') => word.push(letter),
            _ => _ = write!(word, "\\u{unit:04x}"),
        }
    }
    word + "\""
}

/// A Python string literal in ASCII.
fn python(text: &str) -> String {
    let escaped = text.chars().map(|letter| match letter {
        '"' | '\\' => format!("\\{letter}"),
        ' '..='~' => letter.to_string(),
        _ => format!("\\U{:08x}", u32::from(letter)),
    });
    format!("\"{}\"", escaped.collect::<String>())
}

/// For comments, and for formats with no escapes: one line of ASCII without quotes, braces or backslashes.
fn plain(text: &str) -> String {
    let letter = |letter| match letter {
        '"' => '\'',
        '{' => '(',
        '}' => ')',
        '\\' => '/',
        ' '..='~' => letter,
        _ if letter.is_whitespace() => ' ',
        _ => '?',
    };
    text.chars().map(letter).collect()
}
