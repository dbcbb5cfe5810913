pub(super) fn schedule_every_kind(
    p: &mut Pipeline,
    [in_2, in_3, row_total, output]: [Func; 4],
    input: Input,
    size: Param,
    r: RDom,
) {
    let [a_tile, strip, x, y] = Var::named(["a \"tile\"", "strip", "x", "y"]);
    let input_copy = p.wrap(input, &[in_2]);
    p.schedule(input_copy).compute_at(in_2, y);
    let term = &(input.extent(0) / 2);
    p.schedule(output).specialize(size.expr().eq(3) & (term * term).lt(100)).unroll(x, 2);
    p.schedule(output)
        .expect_range(x, 0, 8)
        .split(y, strip, y, 4)
        .fuse(x, y, a_tile)
        .parallel(strip)
        .vectorize(a_tile, 4);
    p.schedule(row_total).store_root().compute_root().skip_profiling();
    p.schedule(row_total.update(0)).vectorize(r.x(), 8);
    p.schedule(in_3).compute_with(in_2, x);
    p.schedule(in_2)
        .compute_root()
        .reorder_storage([y, x])
        .bound(x, input.min(0), input.extent(0))
        .reorder([y, x]);
}
