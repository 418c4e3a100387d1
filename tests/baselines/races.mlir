!src = memref<1024xf32, #gpu.address_space<global>>
!lds = memref<256xf32, #gpu.address_space<workgroup>>
gpu.module @m [#rocdl.target<chip = "gfx942">] {
func.func private @step(%0: !src, %1: !lds, %3: index) {

return
}
gpu.func @k(%0: !src, %8: index) kernel attributes {known_block_size = array<i32: 64, 1, 1>} {
%1 = memref.alloc() : !lds
%2 = memref.alloc() : !lds
%3 = gpu.thread_id x
%4 = arith.constant 0 : index
%5 = arith.constant 64 : index
%6 = arith.addi %3, %5 : index
amdgpu.gather_to_lds async %0[%3], %1[%4] : f32, !src, !lds
rocdl.asyncmark
rocdl.wait.asyncmark 1
%11 = memref.load %1[%3] : !lds
memref.store %11, %0[%3] : !src
rocdl.wait.asyncmark 0
amdgpu.gather_to_lds async %0[%3], %2[%4] : f32, !src, !lds
rocdl.asyncmark
rocdl.wait.asyncmark 1
%12 = memref.load %2[%3] : !lds
memref.store %12, %0[%3] : !src
rocdl.wait.asyncmark 0
gpu.return
}
}
