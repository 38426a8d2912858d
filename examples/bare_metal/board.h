// What the example needs of a board.
#pragma once

/// Writes to the debugger's console.
void print(const char* text);
