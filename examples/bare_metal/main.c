// Runs an int8 keyword-spotting network on made-up features, and prints the score of each word.
#include "board.h"
#include "keywords.h"

static _Alignas(64) uint8_t arena[KEYWORDS_ARENA_BYTES(1)];
static int8_t features[49 * 10], scores[KEYWORDS_MAIN_RESULT0_LENGTH];

int main(void) {
  for (int i = 0; i < (int)sizeof features; ++i) features[i] = (int8_t)(i * i % 251 - 125);
  int32_t status = keywords_init(arena, NULL);
  if (status == 0) status = keywords_main(arena, NULL, features, scores);
  if (status != 0) {
    print(keywords_message(status));
    return 1;
  }
  for (size_t i = 0; i < sizeof scores; ++i) {
    const int size = scores[i] < 0 ? -scores[i] : scores[i];
    const char text[] = {scores[i] < 0 ? '-' : '+',
                         (char)('0' + size / 100),
                         (char)('0' + size / 10 % 10),
                         (char)('0' + size % 10),
                         ' ',
                         0};
    print(text);
  }
  print("\n");
  return 0;
}
