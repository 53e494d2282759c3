//! Reads and parses a spec, the files that it imports and includes, and the values that are set for its params.

use std::collections::HashMap;
use std::io::ErrorKind;
use std::path::{Component, Path, PathBuf};

use trafspec_grammar::SyntaxError;
use trafspec_grammar::tree::{Expr, File, Include, Item, ItemKind};
use trafspec_ir::lab::Lab;
use trafspec_ir::source::{Problem, Source, Span};

use crate::failure::{Report, error};
use crate::scope::Scope;
use crate::{Input, Override};

const MAX_FILES: usize = 256;

#[derive(Default)]
pub(crate) struct Files {
    /// The spec, its imports, and then the text of each setting.
    pub sources: Vec<Source>,
    pub trees: Vec<File>,
    /// File and item numbers, with each import's items in the place of the `import`.
    pub order: Vec<(usize, usize)>,
    /// Every `import` and `include` whose file could be read, in the order of the files that hold them.
    pub uses: Vec<Use>,
    /// A later one wins.
    pub settings: Vec<Setting>,
    /// The lab that the spec is compiled for, which may replace the MACs of its ports.
    pub lab: Option<Lab>,
    /// An import failed, so a name that is not found may well exist.
    pub incomplete: bool,
    /// As in [`Input`]. It is unset for a lone expression, which names no files.
    pub real_path: Option<fn(&Path) -> Option<PathBuf>>,
}

/// One `import` or `include`.
pub(crate) struct Use {
    pub file: usize,
    pub item: usize,
    /// The file that it names.
    pub target: usize,
    pub is_include: bool,
}

/// One `--set name=value`, or one [`Override`].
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
        Self::load_with(input, &[], report)
    }

    pub(crate) fn load_with(input: &Input, overrides: &[Override], report: &mut Report) -> Self {
        let files = Self { real_path: Some(input.real_path), ..Self::default() };
        let mut loader =
            Loader { input, report, files, identities: Vec::new(), open: Vec::new(), recorded: HashMap::new() };
        loader.add(loader.files.identity(Path::new(input.name)), Source::new(input.name, input.text));
        let mut files = loader.files;
        files.uses.sort_by_key(|it| it.file);
        files.drop_imported_tests();
        for Override { origin, name, value } in overrides {
            if files.declares_param(name) {
                files.add_setting(origin, name, value);
            }
        }
        for (name, value) in input.sets {
            files.add_setting("--set", name, value);
        }
        files
    }

    fn drop_imported_tests(&mut self) {
        let has_its_tests = self.reached_from(0, |it| it.is_include);
        let is_test = |file: usize, item: usize| matches!(self.trees[file].items[item].kind, ItemKind::Test(_));
        self.order.retain(|&(file, item)| has_its_tests[file] || !is_test(file, item));
    }

    /// For each file, whether it is `start`, or a chain of the uses that `follows` accepts leads to it from there.
    pub(crate) fn reached_from(&self, start: usize, follows: impl Fn(&Use) -> bool) -> Vec<bool> {
        let mut reached = vec![false; self.trees.len()];
        reached[start] = true;
        let mut waiting = vec![start];
        while let Some(file) = waiting.pop() {
            let first = self.uses.partition_point(|it| it.file < file);
            for it in self.uses[first..].iter().take_while(|it| it.file == file).filter(|it| follows(it)) {
                if !std::mem::replace(&mut reached[it.target], true) {
                    waiting.push(it.target);
                }
            }
        }
        reached
    }

    fn declares_param(&self, name: &str) -> bool {
        self.items().any(|(_, item)| matches!(&item.kind, ItemKind::Param(param) if param.name.text == name))
    }

    fn add_setting(&mut self, origin: &str, name: &str, text: &str) {
        let file = self.sources.len() as u32;
        self.sources.push(Source::new(format!("{origin} {name}"), text));
        self.settings.push(Setting { name: name.to_owned(), file, value: trafspec_grammar::parse_expression(text) });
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
    /// The place of each [`Use`], by its file, its target and whether it is an `include`.
    recorded: HashMap<(usize, usize, bool), Span>,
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
                ItemKind::Import { path } | ItemKind::Include(Include { path, .. }) => {
                    let is_include = matches!(item.kind, ItemKind::Include(_));
                    let span = scope.span(path.span);
                    match self.import(self.files.beside(file, &path.text), span) {
                        Ok(target) => self.record(Use { file, item: at, target, is_include }, span),
                        Err(problem) => {
                            self.report.add(problem);
                            self.files.incomplete = true;
                        }
                    }
                }
                ItemKind::Broken(_) if names_a_file(self.files.text(scope.span(item.span))) => {
                    self.files.incomplete = true;
                }
                _ => self.files.order.push((file, at)),
            }
        }
        self.open.pop();
    }

    /// A second `include` of a file cannot give a second copy of its tests, which is what its writer would expect.
    fn record(&mut self, new: Use, span: Span) {
        match self.recorded.insert((new.file, new.target, new.is_include), span) {
            None => self.files.uses.push(new),
            Some(first) if new.is_include => self.report.add(
                error(span, format!("{} is included twice", self.files.sources[new.target].name))
                    .at(first, "the first")
                    .help("to run its tests with other values too, include it in a second spec"),
            ),
            Some(_) => {}
        }
    }

    /// Reads a file unless it has been read, and returns its number.
    fn import(&mut self, path: PathBuf, span: Span) -> Result<usize, Problem> {
        let name = path.display().to_string();
        let identity = self.files.identity(&path);
        if let Some(known) = self.identities.iter().position(|known| *known == identity) {
            let Some(first) = self.open.iter().position(|open| *open == known) else { return Ok(known) };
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
        let file = self.identities.len();
        self.add(identity, Source::new(name, text));
        Ok(file)
    }
}

fn names_a_file(declaration: &str) -> bool {
    declaration.starts_with("import") || declaration.starts_with("include")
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
