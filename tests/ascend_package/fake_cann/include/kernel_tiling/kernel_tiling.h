#pragma once

struct TCubeTiling {};
