fn main() {
    let table = foldwork::device::cpu().full([2, 3], 1f32);
    let _ = table.row(0) - &table;
}
