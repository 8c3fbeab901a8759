/* Where an instruction sends control, on any machine. Code compares these by their order. */
#ifndef JP_ARCH_FLOW_H
#define JP_ARCH_FLOW_H

enum jp_flow {
    JP_FLOW_NEXT,
    JP_FLOW_CALL,
    JP_FLOW_UNRELOCATED, /* x86-64's jump by 0: to the next instruction, or not yet relocated */
    JP_FLOW_BRANCH,      /* to the target, or to the next instruction */
    JP_FLOW_JUMP,        /* to the target */
    JP_FLOW_COMPUTED,    /* to an address in a register or in memory: a switch, or a tail call */
    JP_FLOW_EXTERNAL,    /* to another function, through the GOT or a linker's stub */
    JP_FLOW_RETURN,
    JP_FLOW_TRAP,
};

#endif
