!src = memref<1024xf32, #gpu.address_space<global>>
!lds = memref<256xf32, #gpu.address_space<workgroup>>
gpu.module @m [#rocdl.target<chip = "gfx942">] {
func.func private @step(%0: !src, %1: !lds, %3: index) {
%11 = memref.load %1[%3] : !lds
memref.store %11, %0[%3] : !src
return
}
gpu.func @k(%0: !src, %8: index) kernel attributes {known_block_size = array<i32: 64, 1, 1>} {
%1 = memref.alloc() : !lds
%2 = memref.alloc() : !lds
%3 = gpu.thread_id x
%4 = arith.constant 0 : index
%5 = arith.constant 64 : index
%6 = arith.addi %3, %5 : index
"acme.scan"(%1) : (!lds) -> ()
amdgpu.gather_to_lds async %0[%3], %2[%4] : f32, !src, !lds
rocdl.asyncmark
rocdl.wait.asyncmark 0
amdgpu.lds_barrier
%30 = scf.for %31 = %4 to %8 step %5 iter_args(%32 = %1) -> (!lds) {
%10 = memref.load %32[%3] : !lds
memref.store %10, %0[%3] : !src
scf.yield %32 : !lds
}
func.call @step(%0, %2, %3) : (!src, !lds, index) -> ()
gpu.return
}
}
