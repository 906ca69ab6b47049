//! Reads manifests as people have them, and makes of them what an API server would.
//!
//! One thread splits the input into documents of JSON, each of which keeps the lines of its
//! source. The caller's thread decodes them as they come, so a dump is never in memory whole.

mod admission;
mod budgets;
pub mod claims;
mod collect;
mod document;
mod json;
mod operated;
mod pasted;
mod scalers;
mod sizers;
mod slips;
pub mod volumes;
mod yaml;

pub use admission::Admission;
pub(crate) use admission::requests_from_limits;
pub use document::{Document, Error};

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};
use std::fs::File;
use std::io::{self, BufRead, BufReader, Read};
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::sync::mpsc::{self, SyncSender};
use std::time::Duration;

use encoding_rs_io::DecodeReaderBytesBuilder;
use rustc_hash::FxHashMap;
use walkdir::WalkDir;
use windlass_core::Time;
use windlass_core::object::{Key, Name, Object};

use self::collect::Collector;
use crate::Translator;
use crate::translate::budget::BudgetSpec;
use crate::workload::Workload;

/// Of one object or one line. The API server takes 3 MiB, and indentation can triple that.
const LARGEST_OBJECT: usize = 16 << 20;
const TOO_LARGE: &str = "the object is larger than 16 MiB";

#[derive(Clone, Default)]
pub struct Options {
    /// For objects that name none. Else `default`.
    pub namespace: Option<String>,
    pub translator: Translator,
}

#[derive(Default)]
pub struct Manifests {
    /// In the order of the input. Jobs are among the workloads.
    pub objects: Vec<Dated>,
    /// Without the ReplicaSets of Deployments that are here themselves.
    pub workloads: Vec<Workload>,
    /// WorkloadScalers and HorizontalPodAutoscalers.
    pub scalers: Vec<crate::crd::scaler::Scaler>,
    /// VerticalPodAutoscalers, whichever recommender they name.
    pub sizers: Vec<crate::sizing::Vpa>,
    /// Documents of our own API group that the engine is not told about.
    pub own: Vec<Document>,
    /// How many objects there were of each kind that we do not use.
    pub skipped: BTreeMap<String, usize>,
    /// What had to be assumed, for the user to know.
    pub warnings: BTreeSet<String>,
    pub admission: Admission,
    pub claim_templates: claims::Templates,
    /// Of each PodDisruptionBudget.
    pub budgets: FxHashMap<Key, BudgetSpec>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Dated {
    pub created: Option<Time>,
    /// How long a pod may run.
    pub max_duration: Option<Duration>,
    pub object: Object,
}

/// Reads files, folders with their subfolders, and `-` for standard input.
pub fn read(paths: &[PathBuf], options: &Options) -> Result<Manifests, Error> {
    gather(Collector::new(options), |pieces| {
        paths.iter().try_for_each(|path| split_path(path, pieces))
    })
}

/// Every object as it was written, whatever its kind, and the warnings.
pub fn read_documents(paths: &[PathBuf]) -> Result<(Vec<Document>, BTreeSet<String>), Error> {
    let split = |pieces: &Pieces| paths.iter().try_for_each(|path| split_path(path, pieces));
    let read = gather(Collector::new(&Options::default()).undecoded(), split)?;
    Ok((read.own, read.warnings))
}

/// As [`read`], for documents that have been read already.
pub fn collect(
    documents: impl Iterator<Item = Document>,
    options: &Options,
) -> Result<Manifests, Error> {
    let mut collector = Collector::new(options);
    documents.map(Piece::Whole).try_for_each(|piece| collector.add(piece))?;
    collector.finish()
}

/// `name` stands for the file in messages.
pub fn read_text(name: &str, text: &str, options: &Options) -> Result<Manifests, Error> {
    gather(Collector::new(options), |pieces| split(name, text.as_bytes(), pieces))
}

/// Drops a byte order mark, and turns the UTF-16 that one announces into UTF-8.
pub fn decoded(bytes: impl Read) -> impl Read {
    DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(bytes)
}

/// What the splitting thread sends.
enum Piece {
    Whole(Document),
    /// It has no kind if its list is typed, such as a PodList.
    Item(Document),
    /// A list without its items, after the last of them.
    List(Document),
    /// A file without a byte, which is what a failed command leaves.
    Empty(Name),
}

/// Passes pieces on in batches, since each hand-over wakes a thread.
struct Conveyor {
    batch: RefCell<Vec<Piece>>,
    sender: SyncSender<Vec<Piece>>,
}

type Pieces = Rc<Conveyor>;

fn send(pieces: &Pieces, piece: Piece) -> Result<(), Error> {
    const BATCH: usize = 32;
    pieces.batch.borrow_mut().push(piece);
    if pieces.batch.borrow().len() < BATCH { Ok(()) } else { flush(pieces) }
}

fn flush(pieces: &Pieces) -> Result<(), Error> {
    // The receiver only leaves with an error of its own, which is the one reported.
    let sent = pieces.sender.send(pieces.batch.take());
    sent.map_err(|_| Error::new("", None, "reading was called off"))
}

fn gather(
    mut collector: Collector,
    split: impl FnOnce(&Pieces) -> Result<(), Error> + Send,
) -> Result<Manifests, Error> {
    std::thread::scope(|scope| {
        let (sender, batches) = mpsc::sync_channel(2);
        let splitter = scope.spawn(move || {
            let pieces = Rc::new(Conveyor { batch: RefCell::default(), sender });
            split(&pieces).and(flush(&pieces))
        });
        batches.into_iter().flatten().try_for_each(|piece| collector.add(piece))?;
        splitter.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    })?;
    collector.finish()
}

fn split_path(path: &Path, pieces: &Pieces) -> Result<(), Error> {
    if path == "-" {
        return split("<stdin>", io::stdin().lock(), pieces);
    }
    let failure = |path: &Path, cause: &dyn std::fmt::Display| {
        Error::new(&path.display().to_string(), None, cause)
    };
    let split_file = |path: &Path| {
        let file = File::open(path).map_err(|error| failure(path, &error))?;
        split(&path.display().to_string(), file, pieces)
    };
    if !path.is_dir() {
        return split_file(path);
    }
    let hidden = |name: &std::ffi::OsStr| name.as_encoded_bytes().starts_with(b".");
    let tree = WalkDir::new(path).min_depth(1).follow_links(true).sort_by_file_name();
    let mut found = false;
    for entry in tree.into_iter().filter_entry(|entry| !hidden(entry.file_name())) {
        let entry = entry.map_err(|error| failure(path, &error))?;
        let extension = entry.path().extension().unwrap_or_default().to_ascii_lowercase();
        if entry.file_type().is_file() && ["yaml", "yml", "json"].iter().any(|e| extension == *e) {
            found = true;
            split_file(entry.path())?;
        }
    }
    if found { Ok(()) } else { Err(failure(path, &"no .yaml, .yml or .json file in this folder")) }
}

fn split(name: &str, bytes: impl Read, pieces: &Pieces) -> Result<(), Error> {
    let file = Name::from(name);
    let mut text = BufReader::with_capacity(1 << 16, decoded(bytes));
    if text.fill_buf().map_err(|error| Error::new(name, None, error))?.is_empty() {
        return send(pieces, Piece::Empty(file));
    }
    // Both formats may be in one stream, as when a JSON document is followed by `---`.
    match json::split(&file, &mut text, pieces)? {
        Some((lines_before, read_ahead)) => {
            let rest: &mut dyn BufRead = &mut io::Cursor::new(read_ahead).chain(text);
            yaml::split(&file, lines_before, rest, pieces)
        }
        None => Ok(()),
    }
}
