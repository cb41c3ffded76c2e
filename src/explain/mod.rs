//! From history to an answer. A pure function of reports, so a saved log gets the same verdict as a
//! running lens. The JSON form of these types is what `explain --json` prints.

pub mod replay;
pub mod timeline;
mod verdict;

use std::{cmp::Reverse, collections::HashMap, sync::Arc};

use serde::{Deserialize, Serialize};

use self::{timeline::Split, verdict::Urgency};
use crate::{
    csi::{Role, Step, id_or_name},
    findings,
    history::{Instance, Likeness, Names, Snapshot, Volume, holder},
    redact::Text,
    report::{Finding, Report, Side, Timestamp},
    text::count,
};

/// How many of anything a list shows.
const MOST_VOLUMES: usize = 50;
const MOST_LISTED: usize = 20;

#[derive(Serialize, Deserialize)]
pub enum Explanation {
    Volume(Box<Story>),
    Plugin(Box<Survey>),
    Ambiguous(Ambiguous),
    Unseen(Unseen),
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Verdict {
    pub side: Side,
    pub summary: String,
    pub advice: String,
}

/// A finding, in its latest words.
#[derive(Serialize, Deserialize)]
pub struct Found {
    #[serde(flatten)]
    pub finding: Finding,
    pub advice: String,
    pub count: usize,
    pub last_seen: Timestamp,
    pub last_volume: String,
}

#[derive(Serialize, Deserialize)]
pub struct Story {
    pub volume_id: Text,
    pub volume_name: Text,
    pub pvc: Text,
    pub verdict: Verdict,
    pub attached_to: Vec<Text>,
    pub staged_at: Vec<Text>,
    pub published_at: Vec<Text>,
    /// Such as `allocation 0c2f6a1e-…`.
    pub held_by: Vec<String>,
    pub access_type: String,
    pub access_mode: String,
    pub findings: Vec<Found>,
    pub time: Split,
    /// In the order that they began.
    pub calls: Vec<Arc<Report>>,
    pub plugins: Vec<Instance>,
    /// What limits this answer.
    pub notes: Vec<String>,
}

/// The report on the plugin as a whole.
#[derive(Serialize, Deserialize)]
pub struct Survey {
    pub verdict: Verdict,
    pub plugins: Vec<Instance>,
    pub findings: Vec<Found>,
    /// The worst first.
    pub volumes: Vec<Story>,
    pub volume_count: usize,
    /// The running and the troubled calls that name no volume.
    pub calls: Vec<Arc<Report>>,
    pub notes: Vec<String>,
}

#[derive(Serialize, Deserialize)]
pub struct Ambiguous {
    pub error: String,
    pub candidates: Vec<Text>,
}

#[derive(Serialize, Deserialize)]
pub struct Unseen {
    pub error: String,
    pub reasons: Vec<String>,
    pub running: Vec<Arc<Report>>,
    pub recent_volumes: Vec<Text>,
    pub plugins: Vec<Instance>,
    pub notes: Vec<String>,
}

/// A volume, with those of its calls that the history keeps apart.
struct Case<'a> {
    volume: Arc<Volume>,
    others: Vec<&'a Arc<Report>>,
}

pub fn explain(snapshot: &Snapshot, name: Option<&str>) -> Explanation {
    let cases = cases(snapshot);
    let Some(name) = name else { return Explanation::Plugin(survey(snapshot, &cases).into()) };
    let likeness = |case: &Case<'_>| {
        case.others.iter().map(|call| call.likeness(name)).fold(case.volume.likeness(name), Option::max)
    };
    let Some(best) = cases.iter().filter_map(likeness).max() else {
        return Explanation::Unseen(unseen(snapshot, &cases, name));
    };
    match &cases.iter().filter(|case| likeness(case) == Some(best)).collect::<Vec<_>>()[..] {
        [case] => {
            let mut story = case.story(snapshot);
            let guess =
                format!("`{name}` is only the start of this volume's ID; check that it is the one you mean.");
            story
                .notes
                .extend((best == Likeness::Prefix).then_some(guess).into_iter().chain(notes(snapshot)));
            Explanation::Volume(story.into())
        }
        several => Explanation::Ambiguous(Ambiguous {
            error: format!("`{name}` fits {}; give one of these in full.", count(several.len(), "volume")),
            candidates: several.iter().take(MOST_LISTED).map(|case| case.label()).collect(),
        }),
    }
}

fn cases(snapshot: &Snapshot) -> Vec<Case<'_>> {
    let mut apart: HashMap<&str, Vec<_>> = HashMap::new();
    for call in snapshot.running.iter().chain(&snapshot.context.troubled_polls) {
        apart.entry(call.volume_label()).or_default().push(call);
    }
    apart.remove("");
    let mut known: Vec<_> =
        snapshot.volumes.iter().map(|volume| Case { volume: volume.clone(), others: Vec::new() }).collect();
    for case in &mut known {
        case.others.extend(
            [&case.volume.id, &case.volume.name]
                .into_iter()
                .filter_map(|name| apart.remove(&**name))
                .flatten(),
        );
    }
    let new = apart.into_values().map(|others| {
        let mut volume = Volume::default();
        others.iter().for_each(|call| volume.learn_names(call));
        Case { volume: volume.into(), others }
    });
    let mut cases: Vec<_> = new.collect();
    cases.sort_by_key(Case::label);
    cases.extend(known);
    cases
}

impl Story {
    pub fn label(&self) -> &str {
        id_or_name(&self.volume_id, &self.volume_name)
    }
}

impl Case<'_> {
    fn label(&self) -> Text {
        Text::name(id_or_name(&self.volume.id, &self.volume.name))
    }

    fn calls(&self) -> Vec<Arc<Report>> {
        let mut calls: Vec<_> =
            self.volume.calls.iter().chain(self.others.iter().copied()).cloned().collect();
        timeline::sort(&mut calls);
        calls
    }

    fn story(&self, snapshot: &Snapshot) -> Story {
        let (volume, calls) = (&self.volume, self.calls());
        let held = |step| volume.held(step).map(|place| place.at.clone()).collect::<Vec<_>>();
        let access = calls.iter().rfind(|call| !call.access_type.is_empty());
        let holders = volume.held(Step::Publish).filter_map(|place| holder(&place.at));
        let was_involved = |instance: &Instance| calls.iter().any(|call| call.instance == instance.id);
        let forgotten = format!("{} had to be forgotten.", count(volume.forgotten_calls, "earlier call"));
        let mut story = Story {
            volume_id: volume.id.clone(),
            volume_name: volume.name.clone(),
            pvc: volume.pvc.clone(),
            verdict: Verdict { side: Side::None, summary: String::new(), advice: String::new() },
            attached_to: held(Step::Attach),
            staged_at: held(Step::Stage),
            published_at: held(Step::Publish),
            held_by: holders.map(|(kind, id)| format!("{kind} {id}")).collect(),
            access_type: access.map(|call| call.access_type.to_string()).unwrap_or_default(),
            access_mode: access.map(|call| call.access_mode.to_string()).unwrap_or_default(),
            findings: tally(calls.iter()),
            time: Split::of(&calls),
            plugins: snapshot
                .context
                .instances
                .iter()
                .filter(|instance| was_involved(instance))
                .cloned()
                .collect(),
            notes: (volume.forgotten_calls > 0).then_some(forgotten).into_iter().collect(),
            calls,
        };
        story.verdict = verdict::on_volume(&story, volume.is_deleted(), &snapshot.running);
        story
    }
}

/// The most recent first.
pub fn tally<'a>(calls: impl Iterator<Item = &'a Arc<Report>>) -> Vec<Found> {
    let mut tally: HashMap<(&str, Side), (usize, &Report, &Finding)> = HashMap::new();
    for (call, finding) in
        calls.flat_map(|call| call.finding_details.iter().map(move |finding| (&**call, finding)))
    {
        let (count, latest, words) = tally.entry((&finding.id, finding.side)).or_insert((0, call, finding));
        *count += 1;
        if call.ts >= latest.ts {
            (*latest, *words) = (call, finding);
        }
    }
    let found = tally.into_values().map(|(count, call, finding)| Found {
        finding: finding.clone(),
        advice: findings::advice(finding, call.method).into(),
        count,
        last_seen: call.ts,
        last_volume: call.volume_label().into(),
    });
    let mut found: Vec<_> = found.collect();
    found.sort_by_key(|found| (Reverse(found.last_seen), found.finding.id.clone()));
    found
}

fn survey(snapshot: &Snapshot, cases: &[Case<'_>]) -> Survey {
    let mut ranked: Vec<_> = cases.iter().map(|case| (Urgency::of(&case.calls()), case)).collect();
    // Stable, so that among equals the most recently used come first.
    ranked.sort_by_key(|(urgency, _)| Reverse(*urgency));
    let volumes: Vec<_> = ranked.iter().take(MOST_VOLUMES).map(|(_, case)| case.story(snapshot)).collect();

    let context = &snapshot.context;
    let loose = snapshot
        .running
        .iter()
        .chain(&context.unattributed)
        .chain(&context.troubled_polls)
        .chain(&context.routine_polls);
    let mut calls: Vec<_> = loose.filter(|call| call.volume_label().is_empty()).cloned().collect();
    timeline::sort(&mut calls);
    let plugins = current_plugins(snapshot);
    let verdict = verdict::on_plugin(&plugins, &volumes, &calls);
    calls.retain(|call| call.code.is_none() || call.is_trouble());
    calls.drain(..calls.len().saturating_sub(MOST_LISTED));
    Survey {
        verdict,
        plugins,
        findings: tally(snapshot.calls()),
        volumes,
        volume_count: cases.len(),
        calls,
        notes: notes(snapshot),
    }
}

/// Leaves out a run that a later one on the same machine has replaced.
fn current_plugins(snapshot: &Snapshot) -> Vec<Instance> {
    let all = &snapshot.context.instances;
    let is_replaced = |index: usize| {
        !all[index].health.up && all[index + 1..].iter().any(|later| later.host == all[index].host)
    };
    (0..all.len()).filter(|&index| !is_replaced(index)).map(|index| all[index].clone()).collect()
}

fn notes(snapshot: &Snapshot) -> Vec<String> {
    let gap = |ts| format!("Log lines were dropped up to {ts}, so what happened in that gap is unknown.");
    snapshot.context.last_gap.map(gap).into_iter().collect()
}

fn unseen(snapshot: &Snapshot, cases: &[Case<'_>], name: &str) -> Unseen {
    let since = snapshot.context.span.map_or("the lens started".into(), |(first, _)| first.to_string());
    let memory = match snapshot.context.forgotten_volumes {
        0 => "Nothing has been forgotten.".into(),
        many => {
            format!("The lens has had to forget {}, and this may be one.", count(many as usize, "volume"))
        }
    };
    let running: Vec<_> = snapshot
        .running
        .iter()
        .filter(|call| call.role() != Some(Role::Poll))
        .take(MOST_LISTED)
        .cloned()
        .collect();
    let reasons = [
        "A controller sees only Nomad's External ID. `nomad volume status` shows it; explain that.",
        "Nomad sends one attach or detach for each plugin at a time, so the request may be queued behind a running one.",
        "It went to another instance of the plugin. Ask that one, or merge the logs with --from.",
        "It never left the orchestrator, as with Nomad's \"Unknown volume attachment mode\". Check its own events.",
    ];
    Unseen {
        error: format!("No call since {since} names `{name}`. {memory}"),
        reasons: reasons.map(String::from).into(),
        running,
        recent_volumes: cases.iter().take(MOST_LISTED).map(Case::label).collect(),
        plugins: current_plugins(snapshot),
        notes: notes(snapshot),
    }
}
