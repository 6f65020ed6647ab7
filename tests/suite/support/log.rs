//! A subscriber for `tracing`.

use std::sync::{Arc, Mutex};

use tracing::field::Field;
use tracing::{Event, Metadata, Subscriber, span};

/// Keeps the text of each event.
#[derive(Clone, Default)]
pub struct Log(Arc<Mutex<Vec<String>>>);

impl Log {
    pub fn lines(&self) -> Vec<String> {
        self.0.lock().unwrap().clone()
    }
}

impl Subscriber for Log {
    fn enabled(&self, metadata: &Metadata) -> bool {
        metadata.target() == "foldwork"
    }

    fn event(&self, event: &Event) {
        let mut text = event.metadata().level().to_string();
        event.record(&mut |field: &Field, value: &dyn std::fmt::Debug| text += &format!(" {field}={value:?}"));
        self.0.lock().unwrap().push(text);
    }

    fn new_span(&self, _: &span::Attributes) -> span::Id {
        span::Id::from_u64(1)
    }

    fn record(&self, _: &span::Id, _: &span::Record) {}
    fn record_follows_from(&self, _: &span::Id, _: &span::Id) {}
    fn enter(&self, _: &span::Id) {}
    fn exit(&self, _: &span::Id) {}
}
