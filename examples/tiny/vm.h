/* What the interpreter shares with Python. cffi reads this file too, so it includes nothing. */

typedef uint64_t word;

typedef enum {
    LINE,         /* what follows is on line `operand` */
    CONSTANT,     /* push `operand` */
    LOAD,         /* push variable `operand` */
    STORE,        /* pop into variable `operand` */
    JUMP,         /* go to instruction `operand` */
    JUMP_IF_ZERO, /* the same, if what it pops is 0 */
    CALL,         /* replace the arguments with the result of function `operand` */
    RETURN,
    ADD,
    SUBTRACT,
    MULTIPLY,
    DIVIDE,
    REMAINDER,
    LESS,
    EQUAL,
} opcode;

typedef struct {
    opcode op;
    word operand;
} instruction;

typedef word (*machine_code)(const word *arguments);

typedef struct {
    uint64_t id; /* of its virtual function */
    const instruction *code;
    size_t parameter_count, variable_count, stack_size;
    uint64_t calls;
    machine_code compiled;
} function;

typedef struct {
    function *functions;
    uint64_t hot_calls;
    machine_code (*compile)(size_t index);
} machine;

word call(machine *vm, size_t index, const word *arguments);
