//! Which calls a tap shows.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::{history::Names, redact::Text, report::Report};

const MOST_LEARNED: usize = 64;

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Filter {
    /// Any name that `explain` takes.
    pub volume: Option<String>,
    /// By their short names.
    pub methods: Vec<String>,
    pub errors: bool,
    pub slower_than: Duration,
    /// The IDs that `volume` has turned out to mean. Not every call carries every name.
    #[serde(skip)]
    pub learned: Vec<Text>,
}

impl Filter {
    pub fn learn(&mut self, id: &Text, known_as: &impl Names) -> bool {
        let Some(name) = &self.volume else { return true };
        let is_known = self.learned.contains(id);
        let fits = is_known || known_as.likeness(name).is_some();
        if fits && !is_known && !id.is_empty() && self.learned.len() < MOST_LEARNED {
            self.learned.push(id.clone());
        }
        fits
    }

    pub fn admits(&mut self, call: &Report) -> bool {
        self.learn(&call.volume_id, call)
            && (self.methods.is_empty() || self.methods.iter().any(|method| method == call.method_name()))
            && (!self.errors || call.is_trouble())
            && call.duration >= self.slower_than
    }
}
