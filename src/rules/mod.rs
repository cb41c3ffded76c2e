//! Repairs for known quirks. A rule is one small function and one row of [`RULES`].

mod validation;

use crate::{
    call::{Call, Reply},
    csi::{Message, Method},
    payload::Payload,
};

pub struct Rule {
    pub name: &'static str,
    pub methods: &'static [Method],
    pub takes: Takes,
    default: Setting,
    action: Action,
}

/// What a rule can be set to, besides `false`.
#[derive(Clone, Copy, PartialEq)]
pub enum Takes {
    TrueOrAnyMode,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Setting {
    Off,
    On,
    AnyMode,
}

/// Each function returns the new message, or `None` if the rule's conditions do not hold.
enum Action {
    /// Given the request and a successful answer.
    EditAnswer(fn(&Setting, Message<'_>, Message<'_>) -> Option<Vec<u8>>),
}

pub static RULES: &[Rule] = &[Rule {
    name: "fill-confirmed",
    methods: &[Method::ValidateVolumeCapabilities],
    takes: Takes::TrueOrAnyMode,
    default: Setting::On,
    action: Action::EditAnswer(validation::fill_confirmed),
}];

/// The operator's choice for each of [`RULES`], in order.
#[derive(Clone, Debug, PartialEq)]
pub struct Rules {
    pub settings: Vec<Setting>,
}

impl Default for Rules {
    fn default() -> Self {
        Self { settings: RULES.iter().map(|rule| rule.default.clone()).collect() }
    }
}

impl Rules {
    pub fn none() -> Self {
        Self { settings: Vec::new() }
    }

    fn enabled_for(&self, method: Method) -> impl Iterator<Item = (&'static Rule, &Setting)> {
        RULES
            .iter()
            .zip(&self.settings)
            .filter(move |(rule, set)| **set != Setting::Off && rule.methods.contains(&method))
    }

    pub fn fix_reply(&self, call: &Call, reply: &mut Reply) {
        let Some(request) = call.request.message() else { return };
        for (rule, setting) in self.enabled_for(call.method) {
            let Action::EditAnswer(edit) = rule.action;
            if let Some(answer) = reply.answer().and_then(|answer| edit(setting, request, answer)) {
                reply.succeed_with(Payload::from_message(call.method.rpc().response, &answer));
                call.journal.fixed(rule.name);
            }
        }
    }
}
