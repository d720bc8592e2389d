/* An entry point of the driver passes its arguments, all integers or pointers, to Python. */
#pragma once

#define PARAMETERS long a, long b, long c, long d, long e, long f, long g, long h, long i, long j

/* Destructors still call the driver once Python has stopped. They are told that all is well. */
int python_has_stopped;

#define ENTRY(name) \
    int (*handler_of_##name)(PARAMETERS); \
    int name(PARAMETERS) { \
        return python_has_stopped ? 0 : handler_of_##name(a, b, c, d, e, f, g, h, i, j); \
    }

int not_supported(void) { return 801; }
