//! The layout of a source: what all its functions need, then its entries, then any *units* of functions that can be compiled apart.
//!
//! The whole is valid C too. But a compiler's time grows faster than its input, and it uses one core.

/// It starts the entries and each unit, and is followed by the most threads that must fit in one multiprocessor.
const MARK: &str = "\n// A unit. Threads at once: ";
/// A compiler takes about a second for this much, of which a tenth is its start.
const UNIT_BYTES: usize = 200_000;

pub struct Source {
    /// Types, helpers, and the declarations of the units' functions.
    pub common: String,
    pub entries: String,
    units: Vec<(u32, String)>,
}

impl Source {
    pub fn new(common: String) -> Self {
        Self { common, entries: String::new(), units: Vec::new() }
    }

    /// Adds a function to a unit, for an entry that needs so many `threads` at once.
    pub fn apart(&mut self, head: &str, body: &str, threads: u32) {
        self.common += &format!("{head};\n");
        if self.units.last().is_none_or(|(own, text)| *own != threads || text.len() > UNIT_BYTES) {
            self.units.push((threads, String::new()));
        }
        self.units.last_mut().expect("there is one").1 += &format!("\n{head} {{\n{body}}}\n");
    }

    pub fn finish(self) -> String {
        if self.units.is_empty() {
            return self.common + &self.entries;
        }
        let units = std::iter::once((1, self.entries)).chain(self.units);
        units.fold(self.common, |source, (threads, text)| source + &format!("{MARK}{threads}\n{text}"))
    }
}

/// The sources that link to the same program as `source`, each with the most threads that must fit in one multiprocessor. Most have none.
pub fn units(source: &str) -> Vec<(u32, String)> {
    let mut texts = source.split(MARK);
    let common = texts.next().unwrap_or_default();
    let unit = |text: &str| {
        let (threads, text) = text.split_once('\n').expect("the mark's line ends");
        (threads.parse().expect("the mark has a number"), format!("{common}{text}"))
    };
    texts.map(unit).collect()
}
