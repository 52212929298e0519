//! Decides which file answers a request for a library.

use crate::elf::{DT_NEEDED, DT_RPATH, DT_RUNPATH, Dynamic};
use crate::link_map::LinkMap;
use crate::names::{HIP, HSA, LIBRARIES, Library, OUR_NODE, entries, split, version_in};
use crate::system::{Environment, File, Text};

/// No such file exists, so the loader fails with this name. A null answer crashes `ldd`.
const REFUSED: &[u8] = b"/refused-by-barehip";

/// Where AMD's installer and the distributions put ROCm.
const SYSTEM_FOLDERS: [&[u8]; 3] = [
    b"/opt/rocm/lib/",
    b"/usr/lib/x86_64-linux-gnu/",
    b"/usr/lib64/",
];

pub(crate) struct Redirector {
    /// Where our libraries are. If it is empty, nothing is redirected.
    folder: Text,
    /// `LD_LIBRARY_PATH`, as the loader read it.
    search_path: Text,
    /// For each library, the folder of the file that ours took the place of.
    displaced: [Text; LIBRARIES.len()],
    answer: Text,
    has_reported_refusal: bool,
}

/// A name that is one of [`LIBRARIES`].
struct Request<'a> {
    name: &'a [u8],
    asker: &'a LinkMap,
    row: usize,
    library: &'static Library,
    /// The release that the name states.
    stated: Option<u32>,
    /// The release of ours that the process has.
    loaded: Option<u32>,
}

impl<'a> Request<'a> {
    fn parse(name: &'a [u8], asker: &'a LinkMap) -> Option<Self> {
        LIBRARIES.iter().enumerate().find_map(|(row, library)| {
            let stated = version_in(name, library.stem)?;
            let loaded = asker.all().find_map(|object| our_release(object, library));
            Some(Self {
                name,
                asker,
                row,
                library,
                stated,
                loaded,
            })
        })
    }

    /// A HIP runtime that got past needs its own HSA, since ours has no queues.
    fn is_for_foreign_hip(&self) -> bool {
        let asker = self.asker.dynamic();
        self.library.stem == HSA.stem
            && version_in(asker.soname(), HIP.stem).is_some()
            && !asker.mentions(OUR_NODE)
    }

    /// The release that the asker was linked with. It outranks an `LD_PRELOAD` that was meant for a parent.
    fn linked_release(&self) -> Option<u32> {
        let mut needed = self.asker.dynamic().names(DT_NEEDED);
        needed.find_map(|name| version_in(name, self.library.stem)?)
    }

    fn release_of_companion(&self) -> Option<u32> {
        let stem = self.library.companion?;
        let mut objects = [self.asker].into_iter().chain(self.asker.all());
        objects.find_map(|object| version_in(object.dynamic().soname(), stem)?)
    }

    /// The default, or the installed release if that is newer: the program's next library may be linked with it.
    fn release_by_default(&self) -> u32 {
        let mut path = Text::EMPTY;
        let installed = SYSTEM_FOLDERS.iter().find_map(|folder| {
            self.release_of_file(path.set(&[folder, self.library.stem, b".so"]))
        });
        installed.unwrap_or(0).max(self.library.default_release)
    }

    fn release_of_file(&self, path: &Text) -> Option<u32> {
        File::open(path)?.with_contents(|file| {
            let dynamic = Dynamic::of_file(file)?;
            let by_soname = version_in(dynamic.soname(), self.library.stem).flatten();
            by_soname.or_else(|| self.release_by_nodes(dynamic))
        })
    }

    fn release_by_nodes(&self, dynamic: Dynamic<'_>) -> Option<u32> {
        let mut nodes = self.library.version_nodes.iter();
        Some(nodes.find(|(node, _)| dynamic.mentions(node))?.1)
    }

    /// Whether the asker takes symbol versions from a file of exactly this name.
    fn is_linked_with_versions(&self) -> bool {
        let dynamic = self.asker.dynamic();
        dynamic.names(DT_NEEDED).any(|name| name == self.name)
            && self.release_by_nodes(dynamic).is_some()
    }
}

fn our_release(object: &LinkMap, library: &Library) -> Option<u32> {
    let dynamic = object.dynamic();
    version_in(dynamic.soname(), library.stem)?.filter(|_| dynamic.mentions(OUR_NODE))
}

impl Redirector {
    pub(crate) const fn new() -> Self {
        Self {
            folder: Text::EMPTY,
            search_path: Text::EMPTY,
            displaced: [Text::EMPTY; LIBRARIES.len()],
            answer: Text::EMPTY,
            has_reported_refusal: false,
        }
    }

    pub(crate) fn start(&mut self, folder: &[u8], environment: Environment) {
        self.folder.set(&[folder]);
        let search_path = environment.get(b"LD_LIBRARY_PATH");
        self.search_path.set(&[search_path.unwrap_or_default()]);
        self.has_reported_refusal = environment.get(b"AMD_LOG_LEVEL") == Some(b"0");
    }

    /// What to load in place of `name`, which matches no object that is loaded.
    pub(crate) fn requested(&mut self, name: &[u8], asker: &LinkMap) -> Option<&Text> {
        self.folder.bytes().first()?;
        let Some(request) = Request::parse(name, asker) else {
            return self.companion(name, asker);
        };
        if request.is_for_foreign_hip() {
            return None;
        }
        if request.loaded.is_none() {
            let release = self.choose_release(&request);
            if self.ours(&request, release).exists() {
                return Some(&self.answer);
            }
        }
        // A bare name is left to the loader's search, and answered in `tried`. Only that way does the
        // loader add it to the names of an object that it has, where it looks for symbol versions.
        split(name).0?;
        Some(self.answer_path(&request))
    }

    /// What to open in place of `path`, which the loader tries in its search for a bare name.
    pub(crate) fn tried(&mut self, path: &[u8], asker: &LinkMap) -> Option<&Text> {
        self.folder.bytes().first()?;
        let request = Request::parse(path, asker)?;
        if !request.is_for_foreign_hip() {
            return Some(self.answer_path(&request));
        }
        // The search passes over our folder, which `barehip run` has put first.
        (split(path).0 == Some(self.folder.bytes())).then_some(())?;
        Some(self.answer.set(&[self.folder.bytes(), REFUSED]))
    }

    /// Answers a path with the library that is loaded, or refuses it. AMD's is never the fallback.
    fn answer_path(&mut self, request: &Request<'_>) -> &Text {
        let mut reason = Text::EMPTY;
        match request.loaded {
            None => reason.set(&[
                b"barehip has no library of that release. \
                  Build the program with one that it has, or use `barehip run --runtime system`",
            ]),
            Some(loaded) if request.stated.is_some_and(|stated| stated != loaded) => reason
                .set(&[b"this process has ", request.library.stem, b".so."])
                .push_number(loaded.into())
                .push(b", and only one can have the GPU. Build the program and its libraries with one release of ROCm"),
            // The loader would not learn this name, and would abort when it checks the versions.
            Some(_) if request.is_linked_with_versions() => reason.set(&[
                b"this process has that library under another name. Link with its soname, and not with a path",
            ]),
            Some(loaded) => return self.ours(request, loaded),
        };
        // A program may only be probing for files that are not there.
        if !self.has_reported_refusal && self.answer.set(&[request.name]).exists() {
            self.has_reported_refusal = true;
            let asker = match split(request.asker.path()).1 {
                b"" => b"the program",
                name => name,
            };
            let name = split(request.name).1;
            (self.answer)
                .set(&[b"barehip: ", asker, b" asks for ", name, b", but "])
                .push(reason.bytes())
                .push(b"\n")
                .print();
        }
        self.answer.set(&[self.folder.bytes(), REFUSED])
    }

    fn ours(&mut self, request: &Request<'_>, release: u32) -> &Text {
        for below in request
            .library
            .installed_below
            .into_iter()
            .chain([&b"/"[..]])
        {
            let parts = [self.folder.bytes(), below, request.library.stem, b".so."];
            if self.answer.set(&parts).push_number(release.into()).exists() {
                break;
            }
        }
        &self.answer
    }

    /// The release for a process that has none yet.
    fn choose_release(&mut self, request: &Request<'_>) -> u32 {
        let is_found = self.find_displaced(request);
        let folder = split(self.answer.bytes()).0.filter(|_| is_found);
        self.displaced[request.row].set(&[folder.unwrap_or_default()]);

        let of_file = || is_found.then(|| request.release_of_file(&self.answer))?;
        let is_its_path = self.answer.bytes() == request.name;
        (request.linked_release().or(request.stated))
            .or_else(|| is_its_path.then(of_file)?)
            .or_else(|| request.release_of_companion())
            .or_else(of_file)
            .unwrap_or_else(|| request.release_by_default())
    }

    /// Leaves in `answer` the file that the asker, or the user's search path, meant.
    fn find_displaced(&mut self, request: &Request<'_>) -> bool {
        let (ours, (folder, name)) = (self.folder.bytes(), split(request.name));
        if folder.is_some_and(|folder| folder != ours) {
            return self.answer.set(&[request.name]).exists();
        }
        let mut asker = Text::EMPTY;
        let dynamic = request.asker.dynamic();
        let lists = (dynamic.names(DT_RPATH))
            .chain([self.search_path.bytes()])
            .chain(dynamic.names(DT_RUNPATH));
        let mut folders = lists.flat_map(entries).filter(|folder| *folder != ours);
        folders.any(|folder| {
            let below_origin =
                (folder.strip_prefix(b"$ORIGIN")).or(folder.strip_prefix(b"${ORIGIN}"));
            let origin = match (below_origin, request.asker.path()) {
                (None, _) => None,
                (_, b"") => split(asker.set_to_program().bytes()).0,
                (_, path) => split(path).0,
            };
            let rest = below_origin.unwrap_or(folder);
            (self
                .answer
                .set(&[origin.unwrap_or_default(), rest, b"/", name]))
            .exists()
        })
    }

    /// Our library finds its companion beside the file that it displaced, as that file would have.
    fn companion(&mut self, name: &[u8], asker: &LinkMap) -> Option<&Text> {
        let mut rows = LIBRARIES.iter().zip(&self.displaced);
        let folder = rows.find_map(|(library, folder)| {
            version_in(name, library.companion?)?;
            // Any of ours may be the one that holds the runtime.
            asker.dynamic().mentions(OUR_NODE).then_some(())?;
            Some(folder.bytes()).filter(|folder| !folder.is_empty())
        })?;
        let is_there = self.answer.set(&[folder, b"/", name]).exists();
        is_there.then_some(&self.answer)
    }

    /// Tells the user of a runtime that got past: under a name that is not its own, or through `dlmopen`.
    pub(crate) fn report_if_foreign(&mut self, object: &LinkMap) {
        let dynamic = object.dynamic();
        let soname = dynamic.soname();
        let is_served = |library: &Library| version_in(soname, library.stem).is_some();
        if LIBRARIES.iter().any(is_served) && !dynamic.mentions(OUR_NODE) {
            let rest = b" is loaded, and is not barehip's: what uses it does not run on barehip. Open it with dlopen, as ";
            (self
                .answer
                .set(&[b"barehip: ", object.path(), rest, soname, b"\n"]))
            .print();
        }
    }
}
