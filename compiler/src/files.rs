//! Reads and parses a spec, its imports and its `--set` values.

use std::io::ErrorKind;
use std::path::{Component, Path, PathBuf};

use trafspec_grammar::SyntaxError;
use trafspec_grammar::tree::{Expr, File, Item, ItemKind};
use trafspec_ir::source::{Problem, Source, Span};

use crate::Input;
use crate::failure::{Report, error};
use crate::scope::Scope;

const MAX_FILES: usize = 256;

#[derive(Default)]
pub(crate) struct Files {
    /// The spec, its imports, and then the text of each `--set`.
    pub sources: Vec<Source>,
    pub trees: Vec<File>,
    /// File and item numbers, with each import's items in the place of the `import`.
    pub order: Vec<(usize, usize)>,
    pub settings: Vec<Setting>,
    /// An import failed, so a name that is not found may well exist.
    pub incomplete: bool,
    /// As in [`Input`]. It is unset for a lone expression, which names no files.
    pub real_path: Option<fn(&Path) -> Option<PathBuf>>,
}

/// One `--set name=value`.
pub(crate) struct Setting {
    pub name: String,
    pub file: u32,
    pub value: Result<Expr, SyntaxError>,
}

/// A syntax error of the file at this index of the sources.
pub fn syntax_problem(file: u32, syntax: &SyntaxError) -> Problem {
    Problem { help: syntax.help.clone(), ..error(Scope::of_file(file).span(syntax.span), &syntax.message) }
}

impl Files {
    pub(crate) fn load(input: &Input, report: &mut Report) -> Self {
        let files = Self { real_path: Some(input.real_path), ..Self::default() };
        let mut loader = Loader { input, report, files, identities: Vec::new(), open: Vec::new() };
        loader.add(loader.files.identity(Path::new(input.name)), Source::new(input.name, input.text));
        let mut files = loader.files;
        for (name, text) in input.sets {
            let file = files.sources.len() as u32;
            files.sources.push(Source::new(format!("--set {name}"), text));
            files.settings.push(Setting { name: name.clone(), file, value: trafspec_grammar::parse_expression(text) });
        }
        files
    }

    /// The file that `path` names when it is written in the source of this number.
    ///
    /// The path starts from the folder that really holds the source, so that a spec reads the same files by whichever
    /// link it is named. The result keeps the user's spelling wherever that leads to the same file.
    pub(crate) fn beside(&self, source: usize, path: &str) -> PathBuf {
        let file = Path::new(&self.sources[source].name);
        let as_spelled = normalise(&file.with_file_name(path));
        let Some(real_file) = self.real_path(file) else { return as_spelled };
        let meant = real_file.with_file_name(path);
        let real = self.real_path(&meant);
        if real == self.real_path(&as_spelled) { as_spelled } else { real.unwrap_or(meant) }
    }

    /// A path that is the same for every spelling of one file.
    pub(crate) fn identity(&self, path: &Path) -> PathBuf {
        self.real_path(path).unwrap_or_else(|| normalise(path))
    }

    fn real_path(&self, path: &Path) -> Option<PathBuf> {
        self.real_path?(path)
    }

    pub(crate) fn items(&self) -> impl Iterator<Item = (u32, &Item)> {
        self.order.iter().map(|&(file, item)| (file as u32, &self.trees[file].items[item]))
    }

    pub(crate) fn text(&self, span: Span) -> &str {
        &self.sources[span.file as usize].text[span.start as usize..span.end as usize]
    }
}

struct Loader<'a> {
    input: &'a Input<'a>,
    report: &'a mut Report,
    files: Files,
    identities: Vec<PathBuf>,
    /// The chain of imports that leads to the file being read.
    open: Vec<usize>,
}

impl Loader<'_> {
    fn add(&mut self, identity: PathBuf, source: Source) {
        let file = self.identities.len();
        let (tree, errors) = trafspec_grammar::parse(&source.text);
        errors.iter().for_each(|syntax| self.report.add(syntax_problem(file as u32, syntax)));
        self.files.incomplete |= tree.items.is_empty() && !errors.is_empty();
        self.files.sources.push(source);
        self.files.trees.push(tree);
        self.identities.push(identity);
        self.open.push(file);
        for at in 0..self.files.trees[file].items.len() {
            let item = &self.files.trees[file].items[at];
            let scope = Scope::of_file(file as u32);
            match &item.kind {
                ItemKind::Import { path } => {
                    let target = self.files.beside(file, &path.text);
                    if let Err(problem) = self.import(target, scope.span(path.span)) {
                        self.report.add(problem);
                        self.files.incomplete = true;
                    }
                }
                ItemKind::Broken(_) if self.files.text(scope.span(item.span)).starts_with("import") => {
                    self.files.incomplete = true;
                }
                ItemKind::Test(_) if file > 0 => {}
                _ => self.files.order.push((file, at)),
            }
        }
        self.open.pop();
    }

    fn import(&mut self, path: PathBuf, span: Span) -> Result<(), Problem> {
        let name = path.display().to_string();
        let identity = self.files.identity(&path);
        if let Some(known) = self.identities.iter().position(|known| *known == identity) {
            let Some(first) = self.open.iter().position(|open| *open == known) else { return Ok(()) };
            let chain: Vec<_> = self.open[first..].iter().map(|open| &*self.files.sources[*open].name).collect();
            return Err(error(span, format!("imports form a cycle: {} → {name}", chain.join(" → ")))
                .help("move what the files share into one that imports neither"));
        }
        if self.identities.len() == MAX_FILES {
            return Err(error(span, format!("a spec is limited to {MAX_FILES} files")));
        }
        let text = (self.input.load)(&path).map_err(|cause| {
            error(span, format!("cannot read {name}: {cause}")).help(match cause.kind() {
                ErrorKind::InvalidData => "save it as UTF-8",
                ErrorKind::FileTooLarge => "use families, or split it into several files",
                _ => "the path is relative to the file that imports it",
            })
        })?;
        self.add(identity, Source::new(name, text));
        Ok(())
    }
}

fn normalise(path: &Path) -> PathBuf {
    let mut normal = PathBuf::new();
    for component in path.components() {
        match component {
            Component::CurDir => {}
            Component::ParentDir if normal.file_name().is_some() => drop(normal.pop()),
            _ => normal.push(component),
        }
    }
    normal
}
