package jobs

import "sluice.local/config/lib/mail"

jobs: (mail.#Jobs & {category: "complaints"}).jobs
