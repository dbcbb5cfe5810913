pub(super) fn schedule_every_kind(_: &mut Pipeline, _: [Func; 4], _: Input, _: Param, _: RDom) {}
