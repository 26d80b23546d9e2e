// A stand-in: see ../context.h.
#pragma once
