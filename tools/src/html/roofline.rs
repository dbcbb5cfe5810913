//! The data of the page's roofline plot.

use serde_json::{Value, json};
use stagelight::internal::plain_text;
use stagelight::profile::{FuncStats, PipelineStats};

use crate::roofline::{Ceilings, Rates, describe, judge, notable_funcs, spell_gain};

/// The funcs with their rates and verdicts, and the ceilings if there are any.
pub(super) fn plot(stats: &PipelineStats, ceilings: Option<&Ceilings>) -> Value {
    let point = |func: &FuncStats| {
        let judgement = judge(stats, func, ceilings);
        let rates = Rates::of(func).filter(|rates| rates.operations > 0.0 && rates.bytes > 0.0);
        json!({
            "name": plain_text(&func.name),
            "share": stats.share(func.time),
            "at": rates.map(|rates| [rates.operations / rates.bytes, rates.operations]),
            "verdict": judgement.verdict.to_string(),
            "gain": spell_gain(judgement.gain),
            "level": judgement.usage.map(|usage| usage.level),
        })
    };
    let roofs = |ceilings: &Ceilings| {
        let levels = ceilings.levels.iter().map(|level| json!([level.name, level.bandwidth[0]]));
        json!({
            "text": describe(ceilings),
            "peak": ceilings.arithmetic * ceilings.lanes,
            "levels": levels.collect::<Vec<_>>(),
        })
    };
    json!({
        "funcs": notable_funcs(stats).into_iter().map(point).collect::<Vec<_>>(),
        "ceilings": ceilings.map(roofs),
    })
}
